// The store's health, the servers that share it, and what a recovery awaits.

import { giveUp, testNotifications } from "../actions.js";
import { get } from "../api.js";
import { h } from "../dom.js";
import { badge, code, empty, facts, notice, prose, section, table, text } from "../parts.js";
import { when } from "../time.js";

export const title = "Servers";

const SILENT_AFTER_MS = 5000;
const STORES = {
  redis: "One Redis",
  sentinel: "Redis with Sentinels",
  cluster: "A Redis Cluster",
  embedded: "Embedded, in this server's state folder",
  memory: "Embedded, and lost when this server stops",
};

function awaited({ missing, needs_operator }) {
  const columns = { Server: (server) => h("span.lead.text", server.host), ID: (server) => code(server.id), "Last seen": (server) => server.last_seen_at && when(server.last_seen_at) };
  const advice = needs_operator
    ? "Nothing is granted or renewed until these servers are back. Start them with their state folders, on any host."
    : "New grants resume by themselves, even if these servers stay away.";
  return section("The recovery awaits", needs_operator && giveUp(), h("p.padded", advice), table(columns, missing));
}

function members(servers) {
  // The server's times are compared with each other, because the viewer's clock may differ.
  const latest = Math.max(...servers.map((server) => Date.parse(server.seen_at)));
  const columns = {
    Server: (server) => h("span.lead.text", server.host),
    State: (server) => (latest - Date.parse(server.seen_at) > SILENT_AFTER_MS ? badge("silent", "bad") : badge("running", "good")),
    Copy: (server) => (server.in_sync ? badge("in sync", "good") : badge("not in sync")),
    "Last seen": (server) => when(server.seen_at),
    Version: (server) => text(server.version),
    ID: (server) => code(server.id),
  };
  return [table(columns, servers), h("p.muted.padded", "A long lease or a run is reported only when every server that is in sync has it on disk. Up to five servers are in sync.")];
}

export async function load({ isAdmin, health: asked }) {
  const health = await asked;
  if (health.down) return notice("bad", h("div", h("p.lead", "No lock can be taken or renewed through this server"), h("p", prose(health.down))));
  const [recovery, listed] = isAdmin ? await Promise.all([get("v1/recovery"), get("v1/servers").catch(() => null)]) : [];
  const grants = health.recovering_ms > 0 ? badge("wait for a recovery", "warn") : badge("working", "good");
  return [
    health.warnings.map((warning) => notice("warn", prose(warning))),
    recovery?.missing.length > 0 && awaited(recovery),
    section("The store", isAdmin && testNotifications(), facts({ Kind: STORES[health.store] ?? health.store, Grants: grants, ID: code(health.store_id) })),
    section("Servers on this store", null, listed ? members(listed.servers) : isAdmin ? empty("The list cannot be read now") : empty("Only an admin's key can list the servers")),
  ];
}
