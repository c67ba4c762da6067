// The open study: loading it, following its changes, labelling and deleting it.

import { call, get } from "./api.js";
import { $, ask, say } from "./dom.js";
import { showOverlay } from "./overlay.js";
import { drawPanel } from "./panel.js";
import { clearStage, showFilm } from "./stage.js";
import { joined, nameOf, sentence } from "./words.js";
import { refresh, select } from "./worklist.js";

const WHILE_WAITING = 500; // ms between looks at a study that is still being read

let about;
let open = null; // as /v1/studies/{id} gives it
let film = null; // the one on the stage
let wanted = null; // the study's id, which runs ahead of `open` while it loads
let chosen = null; // the film that the reader picked; else the study's lead is shown
let wasListed = false;
let loading = new AbortController();
let picturing = new AbortController();

export function startStudy(model) {
  about = model;
  $("close").onclick = closeStudy;
  $("print").onclick = () => print();
  $("delete").onclick = remove;
}

export function openStudy(id) {
  if (id !== wanted) chosen = null;
  [wanted, wasListed] = [id, true];
  select(id);
  history.replaceState(null, "", `#study=${id}`);
  return load();
}

function closeStudy() {
  loading.abort();
  picturing.abort();
  const id = wanted;
  open = film = wanted = null;
  clearStage();
  showOverlay(null);
  select(null);
  $("app").classList.remove("open");
  $("studies").querySelector(`[data-id="${id}"]`)?.focus();
  history.replaceState(null, "", location.pathname);
}

export const isReading = () => wanted !== null;

/** Follow the open study when the worklist shows that it changed, or has lost it. */
export function studiesChanged(studies) {
  const listed = studies.find(({ id }) => id === wanted);
  const isStale = listed ? listed.version > open?.study.version : wasListed;
  wasListed = Boolean(listed);
  if (open?.study.id === wanted && isStale) load();
}

export function stepFilm(direction) {
  const next = open?.films[open.films.indexOf(film) + direction];
  if (next) show(next.id);
}

async function load() {
  loading.abort();
  const { signal } = (loading = new AbortController());
  try {
    open = await get(`studies/${wanted}`, { signal });
  } catch (error) {
    if (signal.aborted) return;
    if (error.status === 404 || open?.study.id !== wanted) closeStudy();
    throw error;
  }
  $("app").classList.add("open");
  draw();
  if (film.status === "waiting") setTimeout(() => signal.aborted || load(), WHILE_WAITING);
}

function show(id) {
  chosen = id;
  draw();
}

function draw() {
  const before = film;
  film = open.films.find(({ id }) => id === (chosen ?? open.study.lead.id));
  drawPanel(open, film, about, { show, label });
  if (film.id !== before?.id) loadPicture();
  if (film.id !== before?.id || film.status !== before.status) showOverlay(film);
}

async function loadPicture() {
  picturing.abort();
  const { signal } = (picturing = new AbortController());
  clearStage("Loading…");
  try {
    const response = await call(`films/${film.id}/picture`, { signal });
    const bitmap = await createImageBitmap(await response.blob());
    if (!signal.aborted) showFilm(bitmap);
  } catch (error) {
    if (!signal.aborted) $("stage-note").textContent = sentence(`no picture: ${error.message}`);
  }
}

async function label(name) {
  if (open.study.id !== wanted) return; // another study is on its way in
  await call(`films/${film.id}/label`, { method: "PUT", json: { label: name } });
  if (wanted) await load();
  await refresh();
}

async function remove() {
  const { study } = open;
  $("deleting-name").textContent = joined(nameOf(study), study.patient_id, study.date);
  if (!(await ask("deleting"))) return;
  await call(`studies/${study.id}`, { method: "DELETE" });
  closeStudy();
  say("The study is deleted.");
  await refresh();
}
