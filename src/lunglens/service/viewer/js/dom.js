// Building the page. Text only ever goes in as text, so a name or tag cannot become markup.

export const $ = (id) => document.getElementById(id);

export function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) made[name] = value;
    else made.setAttribute(name, value);
  }
  made.append(...children);
  return made;
}

/** Replace a parent's children, keeping the keyboard on the one with the same `data-id`. */
export function refill(parent, children) {
  const focused = parent.contains(document.activeElement) && document.activeElement.dataset.id;
  parent.replaceChildren(...children);
  if (focused) parent.querySelector(`[data-id="${focused}"]`)?.focus({ preventScroll: true });
}

/** Lay an element over part of its parent, given in shares of it. */
export function position(target, left, top, width, height) {
  for (const [side, share] of Object.entries({ left, top, width, height })) {
    target.style[side] = `${100 * share}%`;
  }
  return target;
}

export const isOn = (id) => $(id).getAttribute("aria-pressed") === "true";

export function toggle(id, changed) {
  $(id).onclick = () => {
    $(id).setAttribute("aria-pressed", !isOn(id));
    changed();
  };
}

/** Show a dialog, and tell whether it was answered with yes. */
export function ask(id) {
  $(id).returnValue = "";
  $(id).showModal();
  return new Promise((resolve) => ($(id).onclose = () => resolve($(id).returnValue === "yes")));
}

let fading;

export function say(message, seconds = 5) {
  $("toast").textContent = message;
  clearTimeout(fading);
  fading = setTimeout(() => ($("toast").textContent = ""), 1000 * seconds);
}
