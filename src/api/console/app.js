// Picks the view by the address, asks for a key if the server needs one, and keeps the view fresh.
//
// A view exports `title`, `load` and, if it has controls, `tools`. `load` gets what the key may do
// and the server's health, and gives the elements to show.

import { get, storedKey, storeKey } from "./api.js";
import { byId, h, show } from "./dom.js";
import { nameUrl, notice, prose } from "./parts.js";
import { ZONE } from "./time.js";

const path = location.pathname.split("/").at(-1);
const view = await import(`./views/${{ "": "overview", job: "name" }[path] ?? path}.js`);
let newestLoad = 0;

/** Only the store's own trouble colours it. A key that expires soon, for one, does not. */
function healthBadge(health) {
  const [tone, words] = health.down
    ? ["bad", health.status ? "Store down" : "Server down"]
    : health.recovering_ms > 0
      ? ["warn", "Recovering"]
      : health.store_warnings > 0
        ? ["warn", "Store needs a look"]
        : ["good", "Store healthy"];
  return h(`a.badge.${tone}`, { href: "servers" }, words);
}

async function refresh() {
  const load = ++newestLoad;
  const health = get("readyz").catch((problem) => ({ down: problem.message, status: problem.status, warnings: [] }));
  health.then((found) => show(byId("health"), healthBadge(found)));
  let key, content, problem;
  try {
    key = await get("v1/key");
    content = await view.load({ isAdmin: key.role === "admin", mayLock: key.role !== "read", health });
  } catch (error) {
    problem = error;
  }
  if (load !== newestLoad) return;

  const needsKey = problem?.status === 401;
  const wasAsking = !byId("key-form").hidden;
  [byId("key-form").hidden, byId("content").hidden] = [!needsKey, needsKey];
  if (needsKey && !wasAsking) byId("key").focus();
  show(byId("key-error"), needsKey && storedKey() && problem.message);
  byId("forget-key").hidden = !storedKey();
  show(byId("who"), key?.name && `Key ${key.name}, with the role ${key.role}`);
  const isStale = byId("view").hasChildNodes() && "What is below may be out of date.";
  show(byId("error"), problem && !needsKey && notice("bad", h("span", prose(problem.message), " ", isStale)));
  if (content || needsKey) show(byId("view"), content);
}

function onSubmit(id, handle) {
  byId(id).onsubmit = (event) => {
    event.preventDefault();
    handle();
  };
}

onSubmit("go", () => location.assign(nameUrl(byId("go-name").value.trim())));
onSubmit("key-form", () => {
  storeKey(byId("key").value);
  byId("key").value = "";
  refresh();
});
byId("forget-key").onclick = () => {
  storeKey(null);
  refresh();
};
addEventListener("changed", refresh);
addEventListener("visibilitychange", () => document.hidden || refresh());

document.title = `${view.title} · Leasehold`;
byId("title").textContent = view.title;
byId("zone").textContent = `Times are in ${ZONE}`;
byId("tools").append(...(view.tools?.(refresh) ?? []));
document.querySelector(`nav a[href="${path || "./"}"]`)?.setAttribute("aria-current", "page");
await refresh();
for (;;) {
  await new Promise((resolve) => setTimeout(resolve, view.REFRESH_MS ?? 2000));
  if (!document.hidden) await refresh();
}
