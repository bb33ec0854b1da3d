// Views describe elements, and render() makes the page match. A string only ever becomes a text node or an attribute's value.

/** @typedef {Record<string, string | number | boolean | undefined | ((event: Event) => void)>} Props */
/** @typedef {{tag: string, props: Props, children: (Spec | string)[]}} Spec */
/** @typedef {Spec | string | number | false | null | undefined | Children} Child */
/** @typedef {Array<Child>} Children */

const SVG = "http://www.w3.org/2000/svg";

/** @type {WeakMap<Node, Spec>} */
const drawn = new WeakMap();

/**
 * Describes an element. Props are attributes, or handlers such as onclick. An element with a key is never reused
 * for another key, so a button cannot come to mean another host under the pointer or the focus.
 * @param {string} selector a tag, with any classes: "a.button.small"
 * @param {Props} props
 * @param {Children} children
 * @returns {Spec}
 */
export function h(selector, props = {}, ...children) {
  const [tag = "div", ...classes] = selector.split(".");
  const names = [...classes, props.class].filter(Boolean).join(" ");
  return { tag, props: { ...props, class: names || undefined }, children: flatten(children) };
}

/** @param {Child} child @returns {(Spec | string)[]} */
function flatten(child) {
  if (Array.isArray(child)) return child.flatMap(flatten);
  if (typeof child === "number") return [String(child)];
  return child ? [child] : [];
}

/**
 * Changes only what differs, so that focus, selection and scrolling outlive a refresh.
 * @param {Element} parent @param {Child} child
 */
export function render(parent, child) {
  const specs = flatten(child);
  /** @type {Map<string, ChildNode[]>} */
  const spare = new Map();
  for (const node of parent.childNodes) {
    const kind = kindOf(drawn.get(node) ?? "");
    if (!spare.get(kind)?.push(node)) spare.set(kind, [node]);
  }
  const pairs = specs.map((spec) => ({ spec, node: spare.get(kindOf(spec))?.shift() ?? create(parent, spec) }));
  for (const nodes of spare.values()) nodes.forEach((node) => node.remove());
  let next = parent.firstChild;
  for (const { spec, node } of pairs) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
    if (typeof spec !== "string") update(/** @type {Element} */ (node), spec);
    else if (node.nodeValue !== spec) node.nodeValue = spec;
  }
}

/** @param {Spec | string} spec */
const kindOf = (spec) => (typeof spec === "string" ? "" : `${spec.tag} ${spec.props.key ?? ""}`);

/** @param {Element} parent @param {Spec | string} spec @returns {ChildNode} */
function create(parent, spec) {
  if (typeof spec === "string") return document.createTextNode(spec);
  return spec.tag === "svg" || parent.namespaceURI === SVG ? document.createElementNS(SVG, spec.tag) : document.createElement(spec.tag);
}

/** @param {Element} element @param {Spec} spec */
function update(element, spec) {
  const before = drawn.get(element)?.props ?? {};
  drawn.set(element, spec);
  // A select takes its value only once it has its options.
  render(element, spec.children);
  for (const name of Object.keys({ ...before, ...spec.props })) {
    const value = spec.props[name];
    if (name === "key" || value === before[name]) continue;
    if (name.startsWith("on") || name === "value" || name === "checked") {
      if (Reflect.get(element, name) !== value) Reflect.set(element, name, value ?? null);
    } else if (value === undefined || value === false) element.removeAttribute(name);
    else element.setAttribute(name, value === true ? "" : String(value));
  }
}

/** The field that an input or change event is about. @param {Event} event */
export const fieldOf = (event) => /** @type {HTMLInputElement} */ (event.target);
