// The changes that an admin can make, each as a button.

import { jobPath, lockPath, post, remove } from "./api.js";
import { action, choice, field, reason } from "./dialog.js";
import { h } from "./dom.js";
import { DAY, HOUR, ZONE } from "./time.js";

const LENGTHS = [["", "Until someone lifts it"], [HOUR, "1 hour"], [4 * HOUR, "4 hours"], [DAY, "1 day"], [3 * DAY, "3 days"], [7 * DAY, "1 week"], [14 * DAY, "2 weeks"]];
const howLong = () => choice("For how long", "for_ms", LENGTHS);

export const runNow = (name) =>
  action({
    label: "Run now",
    title: `Run ${name} now?`,
    effect: "One of its hosts starts a run. If one is running, the new one follows it.",
    fields: reason,
    change: (fields) => post(`${jobPath(name)}/trigger`, fields),
  });

// The once ID spares a later occasion that has started since.
export const cancel = (name, once) =>
  action({
    label: "Cancel the run",
    title: `Cancel the run of ${name}?`,
    effect: `The occasion ${once} is stopped, and no host starts it again.`,
    fields: reason,
    isDangerous: true,
    change: (fields) => post(`${jobPath(name)}/cancel`, { ...fields, once }),
  });

export const freezeName = (name) =>
  action({
    label: "Freeze",
    title: `Freeze ${name}?`,
    effect: "Nobody new can take it, and no run starts. Whoever holds it now goes on.",
    fields: () => [howLong(), reason()],
    change: (fields) => post(`${jobPath(name)}/pause`, fields),
  });

export const freezePrefix = () =>
  action({
    label: "Set a freeze",
    title: "Set a freeze",
    effect: "Nobody new can take a name that starts with the prefix. Whoever holds one goes on.",
    fields: () => [
      field("Prefix, or * for every name", "prefix", { required: true, placeholder: "deploy:" }),
      field(`From, in ${ZONE}. Leave it empty for now`, "starts_at", { type: "datetime-local" }),
      howLong(),
      reason(),
    ],
    change: (fields) => post("v1/pauses", { ...fields, starts_at: fields.starts_at && new Date(fields.starts_at) }),
  });

export const lift = ({ prefix, name }) =>
  action({
    label: "Lift the freeze",
    title: `Lift the freeze on ${prefix ?? name}?`,
    effect: "It can be taken again, unless another freeze covers it. Occasions that were skipped are not run.",
    change: () => (prefix ? remove("v1/pauses", { prefix }) : post(`${jobPath(name)}/resume`)),
  });

// The fence spares whoever has taken the lock since.
export const revoke = (name, { owner, fence }) =>
  action({
    label: "Revoke",
    title: `Revoke the lease of ${owner ?? "its holder"} on ${name}?`,
    effect: "The holder can no longer renew. The lock frees when the holder releases it, or when its time runs out.",
    fields: () => h("label.check", h("input", { type: "checkbox", name: "force", value: "true" }), "Free it now. The holder may still be working, so two can overlap."),
    isDangerous: true,
    change: (fields) => post(`${lockPath(name)}/revoke`, { ...fields, fence }),
  });

export const retire = (name) =>
  action({
    label: "Retire",
    title: `Retire ${name}?`,
    effect: "Its runs, output and due time are dropped, so it is no longer listed or overdue. Do this for a job that is gone for good.",
    isDangerous: true,
    change: () => remove(jobPath(name)),
  });

export const giveUp = () =>
  action({
    label: "Give up on them",
    title: "Give up on the missing servers?",
    effect: "Whatever only they had is lost. Those locks can be granted again, and those jobs can run again. If you can start the servers, do that instead.",
    isDangerous: true,
    change: () => post("v1/recovery/force"),
  });

export const testNotifications = () =>
  action({
    label: "Send a test notification",
    title: "Send a test notification?",
    effect: "This server sends one to each of its webhooks.",
    change: () => post("v1/notifications/test"),
  });
