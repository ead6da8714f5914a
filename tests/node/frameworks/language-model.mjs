// A scripted model for the AI SDK and Mastra, which share an interface.

const usage = { inputTokens: { total: 1 }, outputTokens: { total: 1 } };

/** The model makes the script's calls, and ends its turn once they are answered. It notes what it saw in `seen`. */
export function languageModel(specificationVersion, { calls, ending = "tool-calls" }, seen) {
  const doGenerate = async ({ prompt, tools }) => {
    seen.offered = tools.map(({ name, inputSchema }) => ({ name, schema: inputSchema }));
    const parts = prompt.flatMap(({ role, content }) => (role === "tool" ? content : []));
    const results = parts.filter(({ type }) => type === "tool-result");
    results.sort((a, b) => a.toolCallId.localeCompare(b.toolCallId));
    seen.read = results.map(({ output }) => ({ text: textOf(output), raw: output }));
    if (results.length > 0) return { content: [], finishReason: { unified: "stop" }, usage, warnings: [] };
    const content = calls.map(([toolName, input], index) => {
      const json = typeof input === "string" ? input : JSON.stringify(input);
      return { type: "tool-call", toolCallId: `c${index}`, toolName, input: json };
    });
    return { content, finishReason: { unified: ending }, usage, warnings: [] };
  };
  const doStream = async (request) => {
    const { content, finishReason } = await doGenerate(request);
    return { stream: ReadableStream.from([...content, { type: "finish", finishReason, usage }]) };
  };
  return { specificationVersion, provider: "script", modelId: "script", supportedUrls: {}, doGenerate, doStream };
}

function textOf({ type, value, reason }) {
  if (type === "json") return JSON.stringify(value);
  return type === "content" ? value[0].text : (value ?? reason);
}
