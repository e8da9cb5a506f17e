// Finding and making elements. Strings only ever become text nodes.

/**
 * @template {Element} T
 * @param {string} id
 * @param {new () => T} type
 */
export function find(id, type) {
  const element = document.getElementById(id);
  if (!(element instanceof type)) throw new Error(`the page has no ${type.name} called ${id}`);
  return element;
}

/** @param {string} id */
export function part(id) {
  return find(id, HTMLElement);
}

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {Partial<HTMLElementTagNameMap[K]>} properties
 * @param {(Node | string)[]} children
 */
export function make(tag, properties, ...children) {
  const element = document.createElement(tag);
  Object.assign(element, properties);
  element.append(...children);
  return element;
}

/**
 * @param {string} className
 * @param {(Node | string)[]} children
 */
export function span(className, ...children) {
  return make("span", { className }, ...children);
}

/**
 * Runs `rebuild`, and then gives the focus to the element that has the id of the one that had it.
 * @param {() => void} rebuild
 */
export function keepingFocus(rebuild) {
  const id = document.activeElement?.id;
  rebuild();
  if (id) document.getElementById(id)?.focus({ preventScroll: true });
}

/**
 * Leaves alone text that is there already, so that a screen reader does not repeat it.
 * @param {string} id
 * @param {string} text
 */
export function say(id, text) {
  if (part(id).textContent !== text) part(id).textContent = text;
}

/**
 * Clears `canvas`, and matches its pixels to the screen's. Drawing is then in CSS pixels.
 * @param {HTMLCanvasElement} canvas
 */
export function blank(canvas) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((size) =>
    Math.round(size * devicePixelRatio),
  );
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const context = canvas.getContext("2d");
  if (!context) throw new Error("this browser cannot draw on a canvas");
  context.reset();
  context.scale(devicePixelRatio, devicePixelRatio);
  return context;
}
