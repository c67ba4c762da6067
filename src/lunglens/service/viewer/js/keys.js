// The keyboard. A control names its own keys in `data-keys`, and its line of help in `data-does`.

import { $, ask, element } from "./dom.js";
import { pan } from "./stage.js";
import { isReading, stepFilm } from "./study.js";

const PAN = 60; // pixels
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const SHOWN = { ArrowUp: "↑", ArrowDown: "↓", Escape: "Esc", Delete: "Del" };
const OTHERS = [
  ["Agree, or take it back", ["A"]],
  ["Choose a label", ["1", "2", "…"]],
  ["Other files of the study", ["←", "→"]],
  ["Pan", ["Shift", "arrows"]],
];

export function startKeys() {
  const named = [...document.querySelectorAll("[data-does]")].map((control) => {
    const keys = control.dataset.keys.split(" ").map((key) => SHOWN[key] ?? key.toUpperCase());
    control.title ||= `${control.dataset.does} (${keys[0]})`;
    return [control.dataset.does, keys];
  });
  const lines = [...named, ...OTHERS].map(([does, keys]) =>
    element("div", {}, element("dt", {}, does), element("dd", {}, ...keys.map((key) => element("kbd", {}, key)))),
  );
  $("key-list").replaceChildren(...lines);
  $("show-keys").onclick = () => ask("keys");
  document.onkeydown = (event) => {
    if (!belongsElsewhere(event) && act(event)) event.preventDefault();
  };
}

function belongsElsewhere({ target, key, ctrlKey, metaKey, altKey }) {
  if (ctrlKey || metaKey || altKey || document.querySelector("dialog[open]")) return true;
  if (target === $("search") && key === "Escape") target.blur();
  return target === $("search") || (key in ARROWS && target.matches("select, [type=range]"));
}

function act({ key, shiftKey, repeat }) {
  if (key in ARROWS && (shiftKey || ARROWS[key][0])) {
    const [x, y] = ARROWS[key];
    if (shiftKey) pan(-PAN * x, -PAN * y);
    else stepFilm(x);
    return true;
  }
  const name = CSS.escape(key.length === 1 ? key.toLowerCase() : key);
  const control = document.querySelector(`[data-keys~="${name}"]`);
  if (!control || control.disabled || (repeat && control.hasAttribute("aria-pressed"))) return false;
  if (!isReading() && control.closest("#reading") && !control.matches("#next, #previous")) return false;
  if (control === $("search")) {
    if (!control.offsetParent) $("close").click(); // on a tablet the study hides the list
    control.focus();
  } else if (control === $("method")) {
    control.selectedIndex = (control.selectedIndex + 1) % control.length;
    control.onchange();
  } else {
    control.click();
  }
  return true;
}
