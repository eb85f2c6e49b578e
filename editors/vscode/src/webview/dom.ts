// Builds elements. Strings always become text nodes, never markup.

export type Child = Node | string;

export function h<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  properties: Partial<HTMLElementTagNameMap[Tag]> = {},
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export function button(
  label: string,
  onclick: () => void,
  properties: Partial<HTMLButtonElement> = {},
): HTMLButtonElement {
  // The second half of a double click would land on whatever took the button's place, such as Cancel.
  return h("button", { type: "button", onclick: ({ detail }) => detail > 1 || onclick(), ...properties }, label);
}

export function hint(text: string): HTMLElement {
  return h("p", { className: "hint" }, text);
}
