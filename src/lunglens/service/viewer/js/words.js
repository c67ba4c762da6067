// How records read to people.

export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const sentence = (text) => `${capital(text)}.`;
export const count = (number, noun) => `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;
export const joined = (...parts) => parts.filter(Boolean).join(" · ");

/** Round a probability, but never to certainty. */
export function percent(chance) {
  return chance < 0.01 ? "<1%" : chance > 0.99 ? ">99%" : `${Math.round(100 * chance)}%`;
}

/** DICOM writes Family^Given^Middle, and other scripts of the name after "=". */
export function nameOf(study) {
  if (!study.name.includes("^")) return study.name || "No name";
  const scripts = study.name.split("=").map((script) => {
    const [family, ...rest] = script.split("^").filter(Boolean);
    return [family, rest.join(" ")].filter(Boolean).join(", ");
  });
  return scripts.filter(Boolean).join(" · ") || "No name";
}

export function dateOf(study) {
  // Swedish dates are ISO's, in local time.
  return study.date || `added ${new Date(1000 * study.received).toLocaleDateString("sv")}`;
}

export function toneOf({ record }) {
  return record?.positive ? "positive" : !record || record.uncertain ? "uncertain" : "negative";
}

export function verdictOf({ status, record }) {
  if (status !== "ok") return status === "waiting" ? "Reading…" : "Not analysed";
  const finding = record.positive ? "signs of pneumonia" : "no sign of pneumonia";
  return record.uncertain ? `Uncertain: ${finding}` : capital(finding);
}

export function briefOf(film) {
  if (film.status !== "ok") return verdictOf(film);
  const { positive, uncertain, positive_probability: chance } = film.record;
  const word = positive ? `Pneumonia${uncertain ? "?" : ""}` : uncertain ? "Uncertain" : "No sign";
  return `${word} ${percent(chance)}`;
}
