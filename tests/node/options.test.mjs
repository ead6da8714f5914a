// An option that cannot be honoured is an error, and is never dropped.

import assert from "node:assert/strict";
import { test } from "node:test";
import { jsonSchema } from "ai";
import { createToolContext, SetupError, Toolkit, task } from "toolhaft";
import { newFolder, newKit } from "./support.mjs";

const yes = () => true;
const execute = () => "ran";
const adding = (options) => () => new Toolkit().tool({ name: "a", execute, ...options });

class Plain {
  name = "a";
  execute = execute;
}

class Foreign extends Plain {
  needsApproval() {
    return true;
  }
}

class Assigned extends Plain {
  constructor() {
    super();
    this.needsApproval = yes;
  }
}

class Static extends Plain {
  static approval = true;
}

/** An instance of a class that has this one method. */
const withMethod = (key) => Object.create(Object.defineProperty({}, key, { value: yes }));

class Hidden {
  #mode = "required";
  mode() {
    return this.#mode;
  }
}

for (const [name, [attempt, named]] of Object.entries({
  "ask as a function": [() => new Toolkit({ ask: yes }), "ask"],
  "a function in a list": [() => new Toolkit({ ask: [yes] }), "ask.0"],
  "a RegExp": [() => new Toolkit({ commands: { deny: [/^rm/] } }), "commands.deny.0"],
  "a symbol": [() => new Toolkit({ allowlist: Symbol("read") }), "allowlist"],
  "a misspelt key that holds a function": [() => new Toolkit({ aprover: yes }), "aprover"],
  "settings that were not awaited": [() => new Toolkit("a", Promise.resolve({ readOnly: true })), "promise"],
  "limits as a number": [() => new Toolkit({ limits: 5 }), "limits"],
  "an instance that shows nothing": [() => new Toolkit({ sandbox: new Hidden() }), "sandbox"],
  "two spellings": [() => new Toolkit({ readOnly: true, read_only: false }), "twice"],
  "a truthy string": [() => new Toolkit({ readOnly: "false" }), "read_only"],
  "hooks as a function": [() => new Toolkit({ hooks: yes }), "hooks"],
  "a hook with no list": [() => new Toolkit({ hooks: { before: yes } }), "hooks.before"],
  "a generator as a hook": [() => new Toolkit({ hooks: { before: [function* () {}] } }), "generator"],
  "tools that were not awaited": [() => new Toolkit({ tools: Promise.resolve({}) }), "promise"],
  "needsApproval as a function": [adding({ needsApproval: yes }), "needsApproval"],
  "needsApproval on a class": [() => new Toolkit([Foreign]), "needsApproval"],
  "needsApproval set by a constructor": [() => new Toolkit([Assigned]), "needsApproval"],
  "needsApproval on a task's class": [() => new Toolkit([task(new Foreign())]), "needsApproval"],
  "a static approval": [() => new Toolkit([Static]), "static"],
  "a hook as a method": [() => new Toolkit({ hooks: withMethod("before") }), "hooks.before"],
  "a principal as a method": [() => new Toolkit().bind(withMethod("principal")), "principal"],
  "a permission as a method": [() => new Toolkit().mount(new Toolkit(), withMethod("permission")), "permission"],
  "a function that nothing calls": [adding({ toModelOutput: yes }), "toModelOutput"],
  "a timeout beside a signal": [() => new Toolkit().call("a", {}, { signal: undefined, timeout: 1 }), "timeout"],
  "a signal by another name": [() => new Toolkit().call("a", {}, { abortSignal: AbortSignal.abort() }), "abortSignal"],
  "a misspelt approval": [adding({ aproval: yes }), "aproval"],
  "a misspelt approval on an instance": [() => new Toolkit([Object.assign(new Plain(), { aproval: true })]), "aproval"],
  "options beside a definition": [() => new Toolkit().register(new Plain(), { approval: true }), "definition"],
  "options for the AI SDK": [() => new Toolkit().toAiSdk({ needsApproval: true }), "no options"],
  "permission as a function": [adding({ permission: yes }), "permission"],
  "the AI SDK's schema wrapper": [adding({ outputSchema: jsonSchema({ type: "number" }) }), "outputSchema"],
  "a generator as execute": [adding({ execute: async function* () {} }), "generator"],
  "retries as a function": [() => new Toolkit([task({ name: "a", execute, retries: yes })]), "retries"],
  "a principal as a function": [() => new Toolkit().bind({ principal: yes }), "principal"],
  "a caller that was not awaited": [() => new Toolkit().bind(Promise.resolve({ principal: [] })), "promise"],
  "credentials as an object": [() => new Toolkit().bind({ credentials: {} }), "credentials"],
  "a mount's permission": [() => new Toolkit().mount(new Toolkit(), { permission: yes }), "permission"],
  "a server's permission": [() => Toolkit.fromMcp({ command: "true", permission: yes }), "permission"],
  "a call's timeout": [() => new Toolkit().call("a", {}, { timeout: 1 }), "timeout"],
  "a bare signal": [() => new Toolkit().call("a", {}, AbortSignal.abort()), "AbortSignal"],
  "a controller as a signal": [() => new Toolkit().handle({}, { signal: new AbortController() }), "signal"],
  "a mark that was not made": [() => new Toolkit().undo({ to: yes }), "to"],
  "a port as a function": [() => new Toolkit().serve({ port: yes }), "port"],
  "a wait that is no number": [() => new Toolkit().resume("id", { wait: Number.NaN }), "wait"],
  "a loaded kit's rule": [() => Toolkit.load("a", { ask: yes }), "ask"],
  "enableWrite as a string": [() => createToolContext({ enableWrite: "false" }), "enableWrite"],
})) {
  test(`${name} is refused by name`, async () => {
    await assert.rejects(
      async () => attempt(),
      (error) => error instanceof SetupError && error.message.includes(named),
    );
  });
}

test("sets, maps, getters and inherited defaults are honoured", async () => {
  class Caller {
    get principal() {
      return new Set(["b"]);
    }
  }
  const tools = new Map(["a", "b"].map((name) => [name, { permission: name, execute }]));
  const kit = new Toolkit("shop", tools, Object.create({ ask: new Set(["b"]), approver: yes }));
  assert.deepEqual([await kit.bind(new Caller()).check("a"), await kit.bind(new Caller()).check("b")], ["deny", "ask"]);
});

test("a method that a tool's own code uses is no option", async () => {
  const greet = {
    ask: () => "how are you?",
    execute() {
      return this.ask();
    },
  };
  assert.equal(await new Toolkit({ greet }).run("greet"), "how are you?");
});

test("a helper is no option, however the tool's code reaches it", async () => {
  class Base {
    ask = () => "inherited";
    execute() {
      return this.ask();
    }
  }
  const named = { wording: () => "named", execute: () => named.wording() };
  const kit = new Toolkit({ named, inherited: class extends Base {} });
  assert.deepEqual([await kit.run("named"), await kit.run("inherited")], ["named", "inherited"]);
});

test("an object may be passed on for the sake of its signal", async () => {
  const kit = new Toolkit({ a: { execute } });
  const controller = new AbortController();
  const { signal } = controller;
  const carriers = [controller, new Request("http://localhost/", { signal }), { signal, requestId: 1, send: yes }];
  for (const carrier of carriers) assert.equal(await kit.run("a", {}, carrier), "ran");
  assert.deepEqual((await kit.handle({ role: "assistant", content: "" }, controller)).outcomes, []);
  controller.abort();
  for (const carrier of carriers) assert.equal((await kit.call("a", {}, carrier)).error.code, "cancelled");
});

test("harmless ways to give options are taken", async () => {
  class Services {
    db = "open";
    get cache() {
      throw new Error("not connected");
    }
  }
  const hooked = [];
  const hooks = { before: new Set([(_, { tool }) => void hooked.push(tool)]) };
  const kit = new Toolkit({ hooks, resources: new Services() }).mount(new Toolkit({ hooks: false }));
  kit.tool({ name: "a", execute: (_, context) => context.progress(1, null) ?? context.resource("db") }, {});
  assert.deepEqual([await kit.bind({ onEvent: false }).run("a", {}, null), hooked], ["open", ["a"]]);
});

test("a principal that the server's caller gives as a function refuses the request", async (t) => {
  t.mock.method(console, "error", () => {});
  const server = await newKit(t).serve({ port: 0, wait: false, caller: () => ({ principal: yes }) });
  await assert.rejects(Toolkit.fromMcp(server.url), /401/);
});

test("a function that a class gives as a method is honoured", async (t) => {
  class Options {
    port = 0;
    wait = false;
    caller() {
      return null;
    }
  }
  await assert.rejects(Toolkit.fromMcp((await newKit(t).serve(new Options())).url), /401/);
});

test("null does not undo a saved rule", async (t) => {
  const store = `file:${newFolder()}/store.db`;
  const reference = await newKit(t, { name: "rules", store, readOnly: true }).save();
  const loaded = await Toolkit.load(reference, { store, readOnly: null });
  t.after(() => loaded.close());
  assert.equal(await loaded.check("write", { path: "a", content: "" }), "deny");
});
