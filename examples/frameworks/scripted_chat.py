"""A LangChain chat model that stands in for a provider's, so that the examples run without a key."""

from typing import Any

from langchain_core.language_models import BaseChatModel, GenericFakeChatModel
from langchain_core.messages import AIMessage


class _Model(GenericFakeChatModel):
    def bind_tools(self, *_arguments: Any, **_keywords: Any) -> Any:
        return self


def scripted_model(tool: str, arguments: dict[str, Any]) -> BaseChatModel:
    """A model that makes one call, and then says that it is done."""
    call = AIMessage("", tool_calls=[{"id": "call_1", "name": tool, "args": arguments}])
    return _Model(messages=iter([call, AIMessage("Done.")]))
