// Signing in, and starting the parts.

import { call, get, session } from "./api.js";
import { $, ask, element, say } from "./dom.js";
import { startKeys } from "./keys.js";
import { startOverlay } from "./overlay.js";
import { startStage } from "./stage.js";
import { isReading, openStudy, startStudy, studiesChanged } from "./study.js";
import { startUploads } from "./uploads.js";
import { sentence } from "./words.js";
import { refresh, startWorklist, step } from "./worklist.js";

const fromLink = (name) => new URLSearchParams(location.hash.slice(1)).get(name);

async function signIn(token) {
  if (token) session.signIn(token);
  try {
    if (session.token) return start(await get("retention").then(() => get("model")));
  } catch (error) {
    $("sign-in-problem").textContent = error.status === 401 ? "That token is not the right one." : sentence(error.message);
  }
  $("sign-in").hidden = false;
  $("token").select();
}

function start(about) {
  session.onRefused = session.signOut;
  $("sign-in").remove();
  $("app").hidden = false;
  $("notice").textContent = about.notice;
  startStage();
  startOverlay(about.methods);
  startStudy(about);
  startKeys();
  startWorklist({ open: openStudy, changed: studiesChanged });
  startUploads(about.max_upload_bytes, async (study, files) => {
    await refresh();
    // After one film, whatever is on the screen would be taken for its answer.
    if (study && (files === 1 || !isReading())) openStudy(study);
  });
  $("next").onclick = () => step(1);
  $("previous").onclick = () => step(-1);
  $("export").onclick = exportLabels;
  $("show-settings").onclick = editSettings;
  $("cancel-settings").onclick = () => $("settings").close();
  $("sign-out").onclick = session.signOut;
  if (Number(fromLink("study"))) openStudy(Number(fromLink("study")));
}

async function exportLabels() {
  say("Packing the confirmed labels and their films…", 600);
  const href = URL.createObjectURL(await (await call("labels.zip")).blob());
  element("a", { href, download: "labels.zip" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
  say("Unpack labels.zip, and give its folder to evaluate, calibrate or train. It holds patients' films.", 10);
}

async function editSettings() {
  $("days").value = (await get("retention")).days || "";
  if (!(await ask("settings"))) return;
  const { days } = await get("retention", { method: "PUT", json: { days: Number($("days").value) } });
  say(days ? `Studies are kept for ${days} days.` : "Studies are kept until they are deleted.");
}

addEventListener("unhandledrejection", ({ reason }) => say(sentence(reason.message), 10));
addEventListener("hashchange", () => fromLink("token") && location.reload());
$("sign-in").onsubmit = (event) => {
  event.preventDefault();
  signIn($("token").value.trim().split("#token=").at(-1));
};

const token = fromLink("token");
if (token) history.replaceState(null, "", location.pathname); // out of the address bar and history
signIn(token);
