// The choice of map: the stored opacity, or an explanation that is made on request.

import { get } from "./api.js";
import { $, element } from "./dom.js";
import { showHeat, showMarks } from "./stage.js";
import { sentence } from "./words.js";

const NAMES = {
  opacity: "Opacity",
  gradcam: "Grad-CAM",
  "gradcam++": "Grad-CAM++",
  scorecam: "Score-CAM",
  lime: "LIME",
  attention: "Attention",
  ablation: "Channel ablation",
};
const SLOW = ["scorecam", "lime"];

let film = null;
let opacity = null;
let asking = new AbortController();

export function startOverlay(methods) {
  const options = ["opacity", ...methods].map((value) => element("option", { value }, NAMES[value] ?? value));
  $("method").replaceChildren(...options);
  $("method").onchange = showMap;
}

export async function showOverlay(next) {
  [film, opacity] = [next, null];
  asking.abort();
  $("method").disabled = film?.status !== "ok";
  $("method-note").textContent = "";
  if ($("method").disabled) return;
  // Stepping through the list should not queue a long run for each film.
  if (SLOW.includes($("method").value)) $("method").value = "opacity";
  const layers = await get(`films/${film.id}/layers`);
  if (film !== next) return;
  opacity = layers.opacity;
  showMarks(layers.lungs, film.record);
  await showMap();
}

async function showMap() {
  asking.abort();
  const { signal } = (asking = new AbortController());
  const method = $("method").value;
  const note = (text) => ($("method-note").textContent = text);
  showHeat(method === "opacity" ? opacity : null);
  if (method === "opacity") return note(opacity ? "Orange marks opacity in the lungs." : "No opacity is marked.");
  note("Working…");
  try {
    const { explanation, model, reason } = await get(`films/${film.id}/explanation?${new URLSearchParams({ method })}`, { signal });
    if (!explanation) throw new Error(reason);
    showHeat(explanation.heat);
    const meaning = method === "attention" ? "where the model looks" : `what speaks for “${explanation.target}”`;
    const isOther = model.hash !== film.record.model.hash;
    note(`${NAMES[explanation.method] ?? method}: ${meaning}.${isOther ? " Another model made this map than gave the result." : ""}`);
  } catch (error) {
    if (!signal.aborted) note(sentence(error.message));
  }
}
