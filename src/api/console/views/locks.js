// The locks that are held or waited for now.

import { list } from "../api.js";
import { h } from "../dom.js";
import { address, badge, empty, filter, nameLink, pager, table, text } from "../parts.js";
import { duration, when } from "../time.js";

export const title = "Locks";

export const tools = (refresh) => [filter("prefix", "Names that start with", refresh)];

const WORDS = { active: "held", min_hold: "minimum hold" };
export const leaseBadge = ({ state }) => badge(WORDS[state] ?? state);

const columns = {
  Lock: (lock) => nameLink(lock.name),
  State: ({ holders, pause }) => h("span.badges", holders.length ? leaseBadge(holders[0]) : !pause && badge("free"), pause && badge("frozen")),
  Holder: ({ holders, holding }) => holding > 0 && [text(holders[0].owner ?? "no owner given"), holding > 1 && h("span.muted", ` and ${holding - 1} more`)],
  Since: ({ holders }) => holders.length > 0 && when(holders[0].acquired_at),
  "Time left": ({ holders }) => holders.length > 0 && h("span.whole", duration(Math.max(...holders.map((holder) => holder.ttl_ms)))),
  Waiting: (lock) => lock.waiting || null,
  Note: ({ holders }) => text(holders[0]?.note),
};

export async function load() {
  const { prefix, cursor } = address();
  const { items, next } = await list("locks", { prefix, cursor }, 100);
  const nothing = empty(prefix ? "No such lock is held or waited for" : "No lock is held or waited for", "A free lock has a page too. Open it by its name, at the top.");
  return [h("div.card", items.length ? table(columns, items) : nothing), pager(next)];
}
