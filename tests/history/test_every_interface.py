"""A host in any language marks, lists, shows and undoes."""

from support.interfaces import open_interface


def test_c_has_the_operations(root):
    settings = {"toolsets": ["files", "shell"], "roots": [str(root)], "track_commands": True}
    with open_interface("c", settings) as host:

        def value(**operation):
            return host.send(operation).result(30)["value"]

        mark = value(op="checkpoint")
        host.call("cmd", {"command": "echo text > made"})
        assert value(op="changes", since=mark) == [{"path": "made", "action": "add"}]
        assert value(op="diff", since=mark).endswith("+text\n")
        assert value(op="undo", to=mark)["files"] == ["made"]
