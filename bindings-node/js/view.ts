// What a call brings along on this side: resources, credentials and listeners.

import type { Belongings, BoundToolkit, Listener } from "./calling.js";
import type { Caller } from "./drive.js";
import { checkFunctions, fieldsOf, tagOf } from "./options.js";
import type { Resolver } from "./trust.js";

export interface View {
  callers: Caller[];
  listeners: Listener[];
  resources: Record<string, unknown>;
  credentials: Resolver | undefined;
  /** What each `bind` added to the kit's own. */
  brought: Belongings[];
  /** The kit that the call came through, if this one is mounted. */
  outer?: BoundToolkit | undefined;
}

export function checkedBelongings({ resources, credentials, onEvent }: Belongings): Belongings {
  checkFunctions({ credentials, onEvent });
  // An instance's getters are left alone, since one may open a connection or throw until there is one.
  const isObject = !resources || tagOf(resources) === "Object";
  return { resources: isObject ? { ...resources } : fieldsOf(resources, "`resources`"), credentials, onEvent };
}

export function extended(view: View | undefined, { resources, credentials, onEvent }: Belongings): View {
  return {
    callers: view?.callers ?? [],
    brought: view ? [...view.brought, { resources, credentials, onEvent }] : [],
    listeners: [...new Set([...(view?.listeners ?? []), ...(onEvent ? [onEvent] : [])])],
    resources: { ...view?.resources, ...resources },
    credentials: credentials ?? view?.credentials,
    outer: view?.outer,
  };
}

/** What the caller brought comes first, then the mounted kit's own, and then those of the kit around it. */
export function mountedIn(outer: BoundToolkit, own: View): View {
  const { listeners, resources, credentials, brought } = outer.view;
  const unbound: View = {
    callers: [],
    brought: [],
    listeners,
    resources: { ...resources, ...own.resources },
    credentials: own.credentials ?? credentials,
    outer,
  };
  return brought.reduce(extended, unbound);
}
