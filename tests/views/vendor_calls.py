"""Calls in the vendors' shapes. Each function gives the one answer that `handle` writes."""

EDITOR = "str_replace_based_edit_tool"


def tool_use(name, id="t1", **fields):
    return {"type": "tool_use", "id": id, "name": name, "input": fields}


def anthropic(kit, name, /, **fields):
    [message] = kit.handle({"role": "assistant", "content": [tool_use(name, **fields)]}).messages
    [answer] = message["content"]
    return answer


def editor(kit, command, **fields):
    return anthropic(kit, EDITOR, command=command, **fields)


def memory(kit, command, **fields):
    return anthropic(kit, "memory", command=command, **fields)


def shell_call(*commands, id="c1", **action):
    return {"type": "shell_call", "call_id": id, "status": "in_progress", "action": {"commands": commands, **action}}


def shell(kit, *commands, **action):
    [answer] = kit.handle([shell_call(*commands, **action)]).messages
    return answer


def patch_call(kind, path, diff=None, id="c1", **others):
    operation = {"type": f"{kind}_file", "path": path, "diff": diff, **others}
    return {"type": "apply_patch_call", "call_id": id, "status": "completed", "operation": operation}


def apply_patch(kit, kind, path, diff=None, **others):
    [answer] = kit.handle([patch_call(kind, path, diff, **others)]).messages
    return answer


def names(kit, format):
    return [tool.get("name", tool.get("type")) for tool in kit.definitions(format)]
