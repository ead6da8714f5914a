// Asks for approval through LangGraph's interrupt, in the shapes of LangChain's human-in-the-loop middleware.

import type { FrameworkDecision } from "../wire.js";
import type { Runtime } from "./langgraph-order.js";
import type { KitCall } from "./offered.js";

const ALLOWED_DECISIONS = ["approve", "edit", "reject"];

/**
 * @internal Throws the interrupt if the call needs approval, and gives the decision once the graph has resumed.
 * It gives nothing if there is nothing to ask, or no graph to ask through.
 */
export async function askForDecision(
  call: KitCall,
  action: { name: string; args: unknown },
  { interrupt, configurable, toolCall }: Runtime,
): Promise<FrameworkDecision | undefined> {
  if (!interrupt || !configurable || !toolCall?.id) return undefined;
  // A node's scope is new in every run, so a request that is already there is this call's own.
  const request = await call.propose({ fresh: false });
  if (!request) return undefined;
  // LangGraph offers a resume value that names no interrupt to every task. It cannot answer a request made just now.
  if (request.is_new) delete configurable.__pregel_scratchpad?.nullResume;

  const question = {
    actionRequests: [{ ...action, description: request.description }],
    reviewConfigs: [{ actionName: action.name, allowedDecisions: ALLOWED_DECISIONS }],
  };
  let decision = readDecision(interrupt(question), action.name);
  // An exception would reach only the model, and lose the call. So the host is asked again, and told why.
  while (typeof decision === "string")
    decision = readDecision(interrupt({ ...question, error: decision }), action.name);
  // An answer that came before the request was made is not for this request.
  return request.is_new ? undefined : decision;
}

/** Gives the decision in a resume value, or else what is wrong with it. */
function readDecision(response: unknown, name: string): FrameworkDecision | string {
  const { decisions } = Object(response);
  if (!Array.isArray(decisions) || decisions.length !== 1) return "Resume with { decisions: [one decision] }.";
  const { type, editedAction, message, ...others } = Object(decisions[0]);
  const [unknown] = Object.keys(others);
  if (unknown) return `A decision has no field \`${unknown}\`.`;
  switch (type) {
    case "approve":
      return editedAction ? 'A decision with `editedAction` needs the type "edit".' : { decision: "allow" };
    case "edit": {
      const isUsable = editedAction?.name === name && Object(editedAction.args) === editedAction.args;
      if (!isUsable) return `An edit needs \`editedAction\`: { name: "${name}", args: an object }.`;
      return { decision: "allow", arguments: editedAction.args };
    }
    case "reject":
      return typeof (message ?? "") === "string"
        ? { decision: "deny", reason: message }
        : "`message` must be a string.";
    default:
      return `A decision's \`type\` must be one of ${ALLOWED_DECISIONS.join(", ")}.`;
  }
}
