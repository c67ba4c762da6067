// The words beside the film: the patient, the result, the reader's label and the study's files.

import { $, element, refill } from "./dom.js";
import { briefOf, capital, count, dateOf, joined, nameOf, percent, sentence, toneOf, verdictOf } from "./words.js";

const item = (text) => element("li", {}, text);

export function drawPanel({ study, films, unsent }, film, about, actions) {
  $("name").textContent = nameOf(study);
  $("facts").textContent = joined(
    study.patient_id && `ID ${study.patient_id}`,
    study.sex,
    study.birth_date && `born ${study.birth_date}`,
    study.date ? `study ${study.date}` : dateOf(study),
    study.accession && `accession ${study.accession}`,
    film.view,
  );
  drawResult(film, study.lead, about);
  drawLabels(film, about.classes, actions.label);
  $("more").hidden = films.length === 1;
  refill($("films"), films.map((one, number) => filmButton(one, number, one === film, actions.show)));
  const model = film.record?.model;
  $("origin").textContent = joined(
    film.source,
    model && `model ${model.name} (${model.hash})`,
    unsent > 0 && `${count(unsent, "object")} not yet sent to the PACS`,
  );
}

function drawResult(film, lead, about) {
  const { record } = film;
  const isRead = film.status === "ok";
  const flags = [
    film.replaced && "Replaced: a corrected copy of this image came later. Do not rely on this one.",
    film.corrected && "Corrected: this image came again with changes, and was read anew.",
    // A printed report shows one film, and must not pass for the whole study.
    !lead.replaced && ![toneOf(film), "negative"].includes(toneOf(lead)) && `Another film of this study: ${verdictOf(lead)}.`,
  ];
  $("result").className = toneOf(film);
  $("flags").replaceChildren(...flags.filter(Boolean).map(item));
  $("verdict").textContent = verdictOf(film);
  $("summary").textContent = isRead ? record.summary : record?.reason ? sentence(record.reason) : "";
  $("doubts").replaceChildren(...(isRead ? record.doubts : []).map(sentence).map(item));
  $("regions").replaceChildren(...(isRead ? record.regions : []).map(regionItem));
  const scope = isRead ? "Nothing else was assessed, such as a pneumothorax or tubes." : "This is not a negative result.";
  // The result, the reader's label and the choice of labels may each come from another model.
  const caution = isRead ? (record.caution ?? film.label_caution ?? about.caution) : null;
  $("scope").textContent = film.status === "waiting" ? "" : `${scope} ${caution ?? ""}`;
  $("chance").hidden = !isRead;
  if (!isRead) return;
  $("percent").textContent = percent(record.positive_probability);
  // The threshold is known only for the model that is running now.
  $("scale").hidden = $("scale-note").hidden = record.model.hash !== about.model.hash;
  const [low, high] = about.uncertain_band;
  const places = { mark: record.positive_probability, threshold: about.threshold, band: low };
  for (const [id, share] of Object.entries(places)) $(id).style.left = `${100 * share}%`;
  $("band").style.width = `${100 * (high - low)}%`;
  $("scale-note").textContent =
    `Called positive from ${percent(about.threshold)}, and also marked uncertain from ${percent(low)} to ${percent(high)}. ` +
    `The probability assumes that ${percent(about.prevalence)} of your films show pneumonia.`;
}

function regionItem({ side, zones, score }, number) {
  const place = `${capital(side)} ${zones.length === 3 ? "lung, all zones" : `${zones.join(" and ")} zone${zones.length > 1 ? "s" : ""}`}`;
  return element("li", {}, element("b", {}, number + 1), place, element("span", { class: "small" }, `score ${score.toFixed(2)}`));
}

function drawLabels(film, classes, choose) {
  $("labelling").hidden = film.status !== "ok" || film.replaced;
  if ($("labelling").hidden) return $("labels").replaceChildren();
  const [given, confirmed] = [film.record.label, film.confirmed_label];
  const buttons = classes.map((name, number) => {
    const keys = name === given ? `a ${number + 1}` : `${number + 1}`;
    const words = name === confirmed ? `✓ ${capital(name)}` : name === given ? `Agree: ${name}` : `Correct to ${name}`;
    return element(
      "button",
      { "data-id": number, "data-keys": keys, "aria-pressed": name === confirmed, onclick: () => choose(name === confirmed ? null : name) },
      words,
      element("kbd", { "aria-hidden": true }, keys.split(" ")[0].toUpperCase()),
    );
  });
  const first = classes.indexOf(given);
  if (first > 0) buttons.unshift(...buttons.splice(first, 1));
  refill($("labels"), buttons);
  $("label-note").textContent = confirmed
    ? `${confirmed === given ? "Agreed" : "Corrected"}: ${confirmed}, with the model's answer showing.`
    : "Not confirmed. Only confirmed labels are exported.";
}

function filmButton(film, number, isShown, show) {
  return element(
    "button",
    { class: `quiet ${toneOf(film)}`, "data-id": film.id, "aria-pressed": isShown, onclick: () => show(film.id) },
    element("span", {}, joined(`${number + 1}`, film.view, film.replaced && "replaced")),
    element("span", {}, briefOf(film)),
  );
}
