"""A saved kit knows a secret by the same names as commands and the audit log do."""

import pytest

HIDDEN = "quince-meadow-9032"


def tool_that_returns(expression):
    return f"\n@kit.tool\ndef probe(): return {expression}\n"


@pytest.mark.parametrize("name", ["SMTP_PASS", "dbPwd", "PGPASSWORD", "MAPS_APIKEYS"])
def test_a_constant_with_a_short_joined_or_plural_name_is_refused(saver, name):
    said = saver.attempt(f"{name} = {HIDDEN!r}" + tool_that_returns(name))
    assert f"`{name}`, which looks like a secret" in said


@pytest.mark.parametrize("variable", ["SSHPASS", "ORACLE_PWD", "BOT_TOKENS"])
def test_text_that_holds_such_a_variables_value_is_refused(saver, variable):
    said = saver.attempt(tool_that_returns(f"'log in with {HIDDEN}'"), env={variable: HIDDEN})
    assert f"holds the value of the environment variable {variable}" in said


def test_look_alikes_are_saved(saver):
    constants = {"CACHE_KEY": HIDDEN, "BYPASS": HIDDEN, "max_tokens": HIDDEN, "PASS": "passed", "pwd": "/srv/shop"}
    lines = "\n".join(f"{name} = {value!r}" for name, value in constants.items())
    saver.save(lines + tool_that_returns(", ".join(constants)))
    assert HIDDEN.encode() in saver.stored_bytes()
