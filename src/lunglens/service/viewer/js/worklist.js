// The list of studies: kept live, searched and paged.

import { get } from "./api.js";
import { $, element, refill } from "./dom.js";
import { briefOf, capital, count, dateOf, joined, nameOf } from "./words.js";

const EVERY = 1000; // ms between looks
const TYPING = 150;

let page = { studies: [], next: null };
let cursors = [0]; // of this page and those before it
let group = "";
let current = null;
let place = 0; // where the current study last stood, should it leave the list
let shown = "";
let latest = Promise.resolve();
let listeners;

export function startWorklist(handlers) {
  listeners = handlers;
  let typing;
  $("search").oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(fromTheTop, TYPING);
  };
  $("search").onkeydown = async ({ key }) => {
    if (key !== "Enter" && key !== "ArrowDown") return;
    clearTimeout(typing);
    await fromTheTop();
    $("studies").querySelector("button")?.focus();
  };
  $("unconfirmed").onchange = fromTheTop;
  for (const tab of $("groups").children) {
    tab.onclick = () => {
      group = tab.dataset.group;
      for (const other of $("groups").children) other.setAttribute("aria-pressed", other === tab);
      fromTheTop();
    };
  }
  $("page-back").onclick = () => turn(-1);
  $("page-on").onclick = () => turn(1);
  watch();
}

async function watch() {
  if (!document.hidden) await refresh();
  setTimeout(watch, EVERY);
}

function fromTheTop() {
  [cursors, place] = [[0], 0];
  return refresh();
}

/** Looks run one after another, so that an old answer never follows a new one. */
export function refresh() {
  return (latest = latest.then(look));
}

async function look() {
  const query = new URLSearchParams({ search: $("search").value, after: cursors.at(-1) });
  if (group) query.set("group", group);
  if ($("unconfirmed").checked) query.set("unconfirmed", true);
  try {
    page = await get(`studies?${query}`, { signal: AbortSignal.timeout(10_000) });
    $("offline").hidden = true;
  } catch {
    $("offline").hidden = false;
    return;
  }
  if (!page.studies.length && cursors.length > 1) {
    cursors.pop();
    return look();
  }
  const state = JSON.stringify([page, `${query}`]);
  if (state !== shown) {
    shown = state;
    draw();
    listeners.changed(page.studies);
  }
}

async function turn(direction) {
  if (direction > 0 ? !page.next || page.next === cursors.at(-1) : cursors.length === 1) return false;
  if (direction > 0) cursors.push(page.next);
  else cursors.pop();
  place = 0;
  await refresh();
  $("studies").parentElement.scrollTop = 0;
  return true;
}

/** Open the next study, or with -1 the previous, across pages too. */
export async function step(direction) {
  const at = page.studies.findIndex(({ id }) => id === current);
  let study = page.studies[at >= 0 ? at + direction : direction > 0 ? place : place - 1];
  if (!study && (await turn(direction))) study = page.studies.at(direction > 0 ? 0 : -1);
  if (study) listeners.open(study.id);
}

export function select(id) {
  current = id;
  const hadFocus = $("studies").contains(document.activeElement);
  draw();
  const button = $("studies").querySelector(`[data-id="${id}"]`);
  button?.scrollIntoView({ block: "nearest" });
  if (hadFocus) button?.focus();
}

function draw() {
  const at = page.studies.findIndex(({ id }) => id === current);
  if (at >= 0) place = at;
  refill($("studies"), page.studies.map(row));
  $("overdue").hidden = !page.overdue;
  const counts = page.counts ?? {};
  const all = Object.values(counts).reduce((sum, number) => sum + number, 0);
  for (const tab of $("groups").children) {
    tab.firstChild.textContent = (counts[tab.dataset.group] ?? all).toLocaleString();
  }
  const isNarrowed = group || $("search").value || $("unconfirmed").checked;
  $("no-studies").hidden = page.studies.length > 0;
  $("no-studies").textContent = isNarrowed ? "No study matches." : "No studies yet. Drop in films, or send them from the PACS.";
  $("list-caution").textContent = page.studies.map(({ lead }) => lead.label_caution).find(Boolean) ?? "";
  $("page").textContent = `Page ${cursors.length}`;
  $("page-back").disabled = cursors.length === 1;
  $("page-on").disabled = !page.next;
}

function row(study) {
  const { lead } = study;
  const label = !lead.replaced && lead.confirmed_label;
  const note = !lead.replaced && study.corrected && "Corrected";
  const files = study.film_count > 1 && count(study.film_count, "file");
  const button = element(
    "button",
    {
      class: `study ${study.group} ${lead.status === "ok" && !lead.replaced ? "" : "unread"}`,
      "data-id": study.id,
      "aria-current": study.id === current,
      onclick: () => listeners.open(study.id),
    },
    element(
      "span",
      { class: "line" },
      element("span", { class: "who" }, nameOf(study)),
      element("span", { class: "said" }, lead.replaced ? "Replaced" : briefOf(lead)),
    ),
    element(
      "span",
      { class: "line small" },
      element("span", {}, joined(dateOf(study), study.patient_id)),
      element("span", { class: label ? "confirmed" : "" }, joined(note, label && `✓ ${capital(label)}`) || files || ""),
    ),
  );
  return element("li", {}, button);
}
