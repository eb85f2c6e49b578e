// Building elements. Strings only ever become text nodes or attribute values, never markup.

export type Child = Node | string | null | undefined | false;
type Attributes = Record<string, string | number | undefined>;

function fill<T extends Element>(element: T, attributes: Attributes, children: Child[]): T {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined) element.setAttribute(name, String(value));
  }
  for (const child of children) if (child) element.append(child);
  return element;
}

export function h<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  attributes: Attributes = {},
  ...children: (Child | Child[])[]
): HTMLElementTagNameMap[Tag] {
  return fill(document.createElement(tag), attributes, children.flat());
}

export function svg(tag: string, attributes: Attributes, ...children: Child[]): SVGElement {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

export function button(label: Child, act: () => void, attributes: Attributes = {}): HTMLElement {
  const element = h("button", { type: "button", ...attributes }, label);
  element.addEventListener("click", act);
  return element;
}

export function card(title: Child, ...content: (Child | Child[])[]): HTMLElement {
  return h("section", { class: "card" }, h("h2", {}, title), ...content);
}

export function note(text: string): HTMLElement {
  return h("p", { class: "note" }, text);
}

/** A figure with a bar behind it, `percent` of the cell wide. */
export function meter(label: string, percent: number): HTMLElement {
  const width = Math.max(0, Math.min(100, percent));
  return h("span", { class: "meter", style: `--fill:${width.toFixed(1)}%` }, label);
}

/** Makes a list of rows one tab stop, in which the arrow keys move and Enter acts as a click. */
export function navigable(list: HTMLElement, selector: string): void {
  list.addEventListener("focusin", ({ target }) => {
    if (!(target instanceof HTMLElement) || !target.matches(selector)) return;
    list.querySelectorAll<HTMLElement>(`${selector}[tabindex="0"]`).forEach((row) => (row.tabIndex = -1));
    target.tabIndex = 0;
  });
  list.addEventListener("keydown", (event) => {
    const rows = [...list.querySelectorAll<HTMLElement>(selector)];
    const at = rows.findIndex((row) => row === event.target);
    if (at < 0) return;
    const moves: Record<string, number> = { ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: rows.length - 1 };
    const next = moves[event.key];
    if (next !== undefined) rows[next]?.focus();
    else if (event.key === "Enter" || event.key === " ") rows[at]?.click();
    else return;
    event.preventDefault();
  });
}

/** Scrolls `pane` alone, not the page, so that `row` is in its middle. */
export function centre(pane: HTMLElement, row: Element | null | undefined): void {
  if (!row) return;
  const distance = row.getBoundingClientRect().top - pane.getBoundingClientRect().top;
  pane.scrollTop += distance - pane.clientHeight / 2;
}
