import { byId, call, duration, element, lengthOf, nameOf, role, row, show, showOutcome, start, when, ZONE } from "./page.js";
import { describePause } from "./pauses.js";

const RUNS_LISTED = 15;

const name = new URLSearchParams(location.search).get("name") ?? "";
const path = `v1/jobs/${encodeURIComponent(name)}`;
let newestLoad = 0;

function button(action, label, effect, fields = {}) {
  const node = element("button", `quiet ${action}`, `${label}…`);
  node.onclick = () => {
    byId("change-title").textContent = `${label}: ${name}?`;
    byId("change-effect").textContent = effect;
    byId("change-error").textContent = byId("note").value = "";
    byId("note").parentElement.hidden = action === "resume";
    byId("confirm").textContent = label;
    byId("confirm").onclick = async () => {
      // Each trigger makes another run, so a double click must not send two.
      byId("confirm").disabled = true;
      const { ok, body } = await call(`${path}/${action}`, { ...fields, note: byId("note").value.trim() || undefined });
      byId("change-error").textContent = ok ? "" : body.detail;
      if (ok) byId("change").close();
      byId("confirm").disabled = false;
      await loadJob();
    };
    byId("change").showModal();
  };
  return node;
}

function actions({ last_run: last, pause, hosts }) {
  const ownPause = pause && !pause.prefix;
  return [
    hosts.length > 0 && !pause && button("trigger", "Run now", "One of its hosts starts a run, after the running one if there is one."),
    // The once ID spares a later occasion that has started since.
    last?.outcome === "running" && button("cancel", "Cancel", `${last.once} is stopped, and no host starts it again.`, { once: last.once }),
    ownPause && button("resume", "Resume", "It runs again from its next occasion on."),
    !ownPause && button("pause", "Pause", "No run starts until it is resumed. A running one goes on."),
  ].filter(Boolean);
}

function facts(job) {
  const host = ({ owner, schedule, tz, variant }) =>
    job.hosts_disagree ? `${owner}: ${schedule} in ${tz}, with command and variables no. ${variant}` : owner;
  const known = [
    ["Pause", job.pause && describePause(job.pause)],
    ["Schedule", job.hosts_disagree ? "Its hosts disagree" : job.schedule && `${job.schedule} in ${job.tz}`],
    ["Next", job.next_at && when(job.next_at)],
    [job.state === "overdue" ? "Was due" : "Due by", job.due_at && when(job.due_at)],
    ["Last done", job.last_done_at && when(job.last_done_at)],
    ["Hosts", job.hosts.map(host).join("\n") || "None attends it"],
  ];
  return known.filter(([, fact]) => fact).flatMap(([term, fact]) => [element("dt", "muted", term), element("dd", "text", fact)]);
}

/** A bar for each run, oldest first. Its colour is the outcome, and its height the length. */
function picture(runs) {
  const longest = Math.max(1, ...runs.map(lengthOf));
  const bar = (run) => {
    const node = element("span", `run ${run.outcome}`);
    node.style.height = `${5 + (95 * lengthOf(run)) / longest}%`;
    node.role = "img";
    node.title = node.ariaLabel = `${when(run.started_at)} · attempt ${run.attempt} · ${run.outcome} · ${duration(lengthOf(run))}`;
    return node;
  };
  return [element("div", "strip", ...runs.map(bar).reverse()), element("small", "muted", `The longest took ${duration(longest)}`)];
}

function runRow(run) {
  const text = (words) => element("span", "text", words ?? "");
  const [took, outcome] = [run.finished_at ? duration(lengthOf(run)) : "", element("span", run.outcome, run.outcome)];
  return row(when(run.started_at), took, outcome, text(run.once), run.attempt, text(nameOf(run)), text(run.note));
}

function output({ ok, body }) {
  if (!ok) return [element("span", "muted", body.detail)];
  return [element("small", "text muted", `${body.once ?? ""} · attempt ${body.attempt} · ${body.outcome}`), element("pre", "text", body.output)];
}

async function loadJob() {
  const [load, may] = [++newestLoad, await role()];
  const [job, history, printed] = await Promise.all([
    call(path),
    call(`v1/locks/${encodeURIComponent(name)}/runs?limit=100`),
    ["lock", "admin"].includes(may) && call(`${path}/output?failed=${byId("failed").checked}`),
  ]);
  if (load !== newestLoad) return;

  showOutcome(job);
  byId("facts").classList.toggle("stale", !job.ok);
  if (!job.ok) return;
  const [{ state, last_run: last, pause, hosts }, runs] = [job.body, history.body.runs ?? []];
  show("state", state, () => [element("span", `badge ${state}`, state)]);
  show("actions", [may, last?.outcome, last?.once, pause, hosts.length], () => (may === "admin" ? actions(job.body) : []));
  show("facts", job.body, () => facts(job.body));
  show("picture", runs, () => (runs.length ? picture(runs) : []));
  show("runs", runs, () => runs.slice(0, RUNS_LISTED).map(runRow));
  byId("output-section").hidden = !printed;
  show("output", printed, () => (printed ? output(printed) : []));
}

document.title = `${name} · Leasehold`;
byId("name").textContent = name;
byId("zone").textContent = `Times are in ${ZONE}`;
const on = start(loadJob);
on("failed", "change", () => {});
on("back", "click", () => byId("change").close());
