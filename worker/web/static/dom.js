// Building and updating elements. A string only ever becomes a text node, so no post can bring in markup.

const isProperty = (name) => name.startsWith("on") || ["value", "checked", "spec"].includes(name);
const flatten = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** h("a.button.small", {href}, "text"). A child that is null or false is left out. */
export function h(selector, options, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.append(...flatten(children));
  element.properties = {};
  for (const [name, value] of Object.entries(options ?? {})) {
    if (value === null || value === undefined || value === false) continue;
    if (isProperty(name)) element[name] = element.properties[name] = value;
    else if (name === "class") classes.push(value);
    else if (name === "style") Object.entries(value).forEach((each) => element.style.setProperty(...each));
    else element.setAttribute(name, value === true ? "" : value);
  }
  if (classes.length) element.className = classes.join(" ");
  return element;
}

/** Makes the parent's children like these with the least change, so that focus and selection survive. */
export function patch(parent, ...children) {
  const identify = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;
  const wanted = flatten(children).map((child) => (child instanceof Node ? child : new Text(child)));
  const unused = Map.groupBy(parent.childNodes, identify);
  const kept = wanted.map((fresh) => unused.get(identify(fresh))?.shift());
  [...unused.values()].flat().forEach((node) => node.remove());
  const focused = document.activeElement;
  wanted.forEach((fresh, index) => {
    const node = kept[index] ?? fresh;
    if (parent.childNodes[index] !== node) parent.insertBefore(node, parent.childNodes[index] ?? null);
    if (node !== fresh) update(node, fresh);
  });
  if (focused !== document.activeElement && focused.isConnected) focused.focus({ preventScroll: true });
}

function update(node, fresh) {
  if (node instanceof Text) {
    if (node.data !== fresh.data) node.data = fresh.data;
    return;
  }
  for (const name of new Set([...node.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (value === node.getAttribute(name) || name === "open") continue;
    if (name === "style")
      node.style.cssText = value ?? ""; // the security policy forbids the attribute
    else if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  if (!node.localName.includes("-")) patch(node, [...fresh.childNodes]); // a custom element fills itself
  for (const name of Object.keys({ ...node.properties, ...fresh.properties })) {
    const value = fresh.properties[name] ?? null;
    const isBeingTyped = name === "value" && node === document.activeElement;
    const current = name === "checked" ? node.checked || null : node.properties[name];
    if (value !== current && !isBeingTyped) node[name] = value;
  }
  node.properties = fresh.properties;
}
