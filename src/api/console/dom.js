// Builds elements, and brings those on show up to date. Names, owners, notes and output reach a page
// only as text nodes and attribute values, never as markup.

export const byId = (id) => document.getElementById(id);

/** Nested lists are flattened, and what is absent or false is left out. */
const present = (children) => [children].flat(Infinity).filter((child) => child || child === 0);

function fill(node, classes, attributes, children) {
  if (classes.length) node.setAttribute("class", classes.join(" "));
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else if (value || value === 0 || value === "") node.setAttribute(name, value === true ? "" : value);
  }
  node.append(...present(children));
  return node;
}

const builder =
  (create) =>
  (selector, ...rest) => {
    const [tag, ...classes] = selector.split(".");
    const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
    return fill(create(tag), classes, attributes, rest);
  };

/** As in `h("a.quiet", { href }, "text")`. The attributes may be left out. */
export const h = builder((tag) => document.createElement(tag));
export const svg = builder((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));

function update(old, fresh) {
  if (old.nodeName !== fresh.nodeName) {
    old.replaceWith(fresh);
  } else if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
  } else {
    for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
      const value = fresh.getAttribute(name);
      if (value === null) old.removeAttribute(name);
      else if (value !== old.getAttribute(name)) old.setAttribute(name, value);
    }
    [old.onclick, old.onsubmit] = [fresh.onclick, fresh.onsubmit];
    show(old, [...fresh.childNodes]);
  }
}

/** Changes only what differs, which keeps the focus, a selection and what has been typed. */
export function show(parent, children) {
  const [old, fresh] = [[...parent.childNodes], [...h("div", children).childNodes]];
  for (const [at, node] of fresh.entries()) {
    if (old[at]) update(old[at], node);
    else parent.append(node);
  }
  for (const node of old.slice(fresh.length)) node.remove();
}
