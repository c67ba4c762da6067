// Adding films: dropped, or picked as files or a folder.

import { get } from "./api.js";
import { $, say } from "./dom.js";
import { count } from "./words.js";

const AT_ONCE = 3;
const OUTCOMES = { duplicate: "already here", corrected: "corrected", skipped: "passed over as no film", "own result": "passed over as lunglens' own" };

export function startUploads(largest, done) {
  const add = async (files) => done(await upload(files, largest), files.length);
  $("add-files").onclick = () => $("files").click();
  $("add-folder").onclick = () => $("folder").click();
  $("files").onchange = $("folder").onchange = ({ target }) => {
    add([...target.files].map((file) => [file.webkitRelativePath || file.name, () => file]));
    target.value = "";
  };
  document.ondragover = (event) => {
    event.preventDefault();
    $("drop").hidden = !event.dataTransfer.types.includes("Files");
  };
  document.ondragleave = ({ relatedTarget }) => ($("drop").hidden ||= !relatedTarget);
  document.ondrop = async (event) => {
    event.preventDefault();
    $("drop").hidden = true;
    // The items are readable only until this handler first waits.
    const dropped = [...event.dataTransfer.items].filter(({ kind }) => kind === "file").map((item) => {
      const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
      return entry?.isDirectory ? walk(entry) : [[file.name, () => file]];
    });
    if (dropped.length) add((await Promise.all(dropped)).flat());
  };
}

/** List the files below an entry, each as its path and a way to open it. */
async function walk(entry) {
  if (entry.isFile) return [[entry.fullPath.slice(1), () => new Promise((...ends) => entry.file(...ends))]];
  const [reader, found] = [entry.createReader(), []];
  for (;;) {
    const batch = await new Promise((...ends) => reader.readEntries(...ends)); // 100 at a time
    if (!batch.length) return found.flat();
    for (const child of batch) found.push(await walk(child));
  }
}

/** Send the files, and give the first study that took one. */
async function upload(files, largest) {
  const [queue, receipts, failures] = [files.values(), [], []];

  async function send() {
    for (const [name, opened] of queue) {
      try {
        const [file, body] = [await opened(), new FormData()];
        if (file.size > largest) throw new Error(`over the limit of ${largest / 1e6} MB`);
        body.append("file", file, name);
        receipts.push(await get("studies", { method: "POST", body }));
      } catch (error) {
        failures.push(`${name}: ${error.message}`);
      }
      say(`Adding ${receipts.length + failures.length} of ${files.length}…`, 60);
    }
  }

  await Promise.all(Array.from({ length: AT_ONCE }, send));
  const tally = (wanted) => receipts.filter(({ outcome }) => outcome === wanted).length;
  const parts = [
    `${count(tally("new"), "file")} added`,
    ...Object.entries(OUTCOMES).map(([outcome, words]) => tally(outcome) && `${tally(outcome)} ${words}`),
    failures.length && `${failures.length} not added (${failures.slice(0, 3).join("; ")})`,
  ];
  say(`${parts.filter(Boolean).join(", ")}.`, failures.length ? 30 : 5);
  return receipts.find(({ study }) => study)?.study;
}
