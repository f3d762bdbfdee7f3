// The pauses of prefixes and of names. The console calls them freezes, since a recovery pauses too.

import { freezePrefix, lift } from "../actions.js";
import { list } from "../api.js";
import { h } from "../dom.js";
import { address, badge, coverOf, empty, isToCome, nameLink, pager, section, table, text } from "../parts.js";
import { when } from "../time.js";

export const title = "Freezes";

export async function load({ isAdmin }) {
  const { items, next } = await list("pauses", { cursor: address().cursor }, 100);
  const columns = {
    Covers: (pause) => (pause.prefix ? h("span.lead", coverOf(pause)) : nameLink(pause.name)),
    State: (pause) => (isToCome(pause) ? badge("planned") : badge("frozen")),
    From: (pause) => when(pause.starts_at ?? pause.paused_at),
    Until: (pause) => (pause.expires_at ? when(pause.expires_at) : "lifted by hand"),
    "Set by": items.some((pause) => pause.key) && ((pause) => text(pause.key)),
    Reason: (pause) => text(pause.note),
    Action: isAdmin && lift,
  };
  const nothing = empty("Nothing is frozen", "A freeze refuses every new grant of a name, or of all names with a prefix. It can begin later.");
  const aside = isAdmin ? freezePrefix() : h("span.muted", "An admin's key can set and lift them.");
  return [section("In force and planned", aside, items.length ? table(columns, items) : nothing), pager(next)];
}
