// Every change is confirmed in a dialog that says what it will do.

import { h } from "./dom.js";

export const field = (label, name, attributes) => h("label", label, h("input", { name, ...attributes }));
export const choice = (label, name, options) => h("label", label, h("select", { name }, options.map(([value, shown]) => h("option", { value }, shown))));
export const reason = () => field("Reason, for others to see", "note", { maxlength: 256 });

/** `change` gets the fields that are filled in. The dialog stays open if it throws. */
function ask({ title, effect, fields, label, isDangerous, change }) {
  const error = h("p.bad", { role: "alert" });
  const confirm = h(`button.${isDangerous ? "danger" : "primary"}`, { id: "confirm", type: "submit" }, label);
  const onsubmit = async (event) => {
    event.preventDefault();
    // Each trigger makes another run, so a double click must not send two.
    confirm.disabled = true;
    const filled = [...new FormData(event.target)].map(([name, value]) => [name, value.trim()]).filter(([, value]) => value);
    try {
      await change(Object.fromEntries(filled));
      dialog.close();
    } catch (problem) {
      error.textContent = problem.message;
    }
    confirm.disabled = false;
    dispatchEvent(new Event("changed"));
  };
  const back = h("button", { id: "back", type: "button", onclick: () => dialog.close() }, "Back");
  const form = h("form", { onsubmit }, h("h2.text", { id: "ask" }, title), h("p.text", effect), fields?.(), error, h("div.row.end", back, confirm));
  const dialog = h("dialog", { "aria-labelledby": "ask", onclose: () => dialog.remove() }, form);
  document.body.append(dialog);
  dialog.showModal();
}

/** A button that opens the dialog. */
export const action = (question) => h("button", { type: "button", "data-action": question.label, onclick: () => ask(question) }, `${question.label}…`);
