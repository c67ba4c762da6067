// The film on screen: zoom, pan, window and level, and the layers over it.

import { $, element, isOn, position, toggle } from "./dom.js";
import { followGestures } from "./gestures.js";

const HEAT = [255, 110, 20];
const MOST_ZOOM = 16;
const ZOOM_STEP = 1.3;

const view = { zoom: 1, x: 0, y: 0 }; // x and y: the film's centre from the stage's, in pixels
let greys = null; // the film, before window and level
let painting;

export function startStage() {
  $("zoom-in").onclick = () => zoom(ZOOM_STEP);
  $("zoom-out").onclick = () => zoom(1 / ZOOM_STEP);
  $("reset").onclick = $("stage").ondblclick = reset;
  $("window").oninput = $("level").oninput = paintSoon;
  $("strength").oninput = showLayers;
  toggle("invert", paintSoon);
  toggle("windowing", () => $("stage").classList.toggle("windowing", isOn("windowing")));
  for (const id of ["show-heat", "show-lungs", "show-boxes"]) toggle(id, showLayers);
  followGestures($("stage"), {
    zoom,
    drag: (x, y, isRight) => (isRight || isOn("windowing") ? adjust(x, y) : pan(x, y)),
  });
  new ResizeObserver(lay).observe($("stage"));
  showLayers();
}

/** Take the film away at once, so that it never stands under another patient's name. */
export function clearStage(note = "") {
  greys = null;
  $("plate").hidden = true;
  $("stage-note").textContent = note;
  showMarks([], null);
  showHeat(null);
}

export function showFilm(bitmap) {
  const { width, height } = bitmap;
  const context = Object.assign($("film"), { width, height }).getContext("2d", { willReadFrequently: true });
  context.drawImage(bitmap, 0, 0);
  bitmap.close();
  const { data } = context.getImageData(0, 0, width, height);
  greys = new Uint8Array(width * height);
  for (let at = 0; at < greys.length; at++) greys[at] = data[4 * at];
  $("plate").style.setProperty("--aspect", width / height);
  $("plate").style.aspectRatio = width / height;
  $("plate").hidden = false;
  $("stage-note").textContent = "";
  reset();
}

/** Round an outline's corners: a curve from the middle of each side to that of the next. */
function curve(points) {
  const middle = (at) => points.at(at).map((value, axis) => (value + points[(at + 1) % points.length][axis]) / 2);
  return `M${middle(-1)}${points.map((point, at) => `Q${point} ${middle(at)}`).join("")}Z`;
}

export function showMarks(lungs, record) {
  $("lungs").setAttribute("d", lungs.map(curve).join(""));
  const boxes = (record?.regions ?? []).map(({ x, y, width, height }, number) => {
    const box = element("div", { class: "box" }, element("b", {}, number + 1));
    return position(box, x / record.width, y / record.height, width / record.width, height / record.height);
  });
  $("boxes").replaceChildren(...boxes);
}

export function showHeat(heat) {
  const { values, frame } = heat ?? { values: [[0]], frame: [0, 0, 0, 0] };
  const [width, height] = [values[0].length, values.length];
  const pixels = new ImageData(width, height);
  values.flat().forEach((value, at) => pixels.data.set([...HEAT, 255 * value], 4 * at));
  Object.assign($("heat"), { width, height }).getContext("2d").putImageData(pixels, 0, 0);
  position($("heat"), frame[0], frame[1], frame[2] - frame[0], frame[3] - frame[1]);
}

function showLayers() {
  $("heat").style.opacity = isOn("show-heat") ? $("strength").value / 100 : 0;
  $("lungs").style.visibility = isOn("show-lungs") ? "" : "hidden";
  $("boxes").hidden = !isOn("show-boxes");
}

export function pan(x, y) {
  view.x += x;
  view.y += y;
  lay();
}

/** Zoom about a point, given from the stage's centre. */
function zoom(factor, x = 0, y = 0) {
  const change = Math.min(Math.max(view.zoom * factor, 1), MOST_ZOOM) / view.zoom;
  Object.assign(view, { zoom: view.zoom * change, x: x + (view.x - x) * change, y: y + (view.y - y) * change });
  lay();
}

function adjust(x, y) {
  $("window").valueAsNumber += x;
  $("level").valueAsNumber += y;
  paintSoon();
}

function reset() {
  Object.assign(view, { zoom: 1, x: 0, y: 0 });
  for (const id of ["window", "level"]) $(id).value = $(id).defaultValue;
  paint();
  lay();
}

function lay() {
  const { clientWidth, clientHeight } = $("stage");
  const aspect = $("film").width / $("film").height;
  const width = Math.min(clientWidth, clientHeight * aspect) * view.zoom;
  const height = width / aspect;
  view.x = Math.min(Math.max(view.x, -width / 2), width / 2); // so the film cannot be lost
  view.y = Math.min(Math.max(view.y, -height / 2), height / 2);
  Object.assign($("plate").style, {
    width: `${width}px`,
    left: `${(clientWidth - width) / 2 + view.x}px`,
    top: `${(clientHeight - height) / 2 + view.y}px`,
  });
}

function paintSoon() {
  cancelAnimationFrame(painting);
  painting = requestAnimationFrame(paint);
}

function paint() {
  if (!greys) return;
  const [width, level] = [$("window").valueAsNumber, $("level").valueAsNumber];
  const sign = isOn("invert") ? -1 : 1;
  const shades = new Uint8ClampedArray(4 * 256);
  for (let grey = 0; grey < 256; grey++) {
    const shade = 128 + (sign * 256 * (grey - level)) / width;
    shades.set([shade, shade, shade, 255], 4 * grey);
  }
  const pixels = new ImageData($("film").width, $("film").height);
  const [table, colours] = [new Uint32Array(shades.buffer), new Uint32Array(pixels.data.buffer)];
  for (let at = 0; at < greys.length; at++) colours[at] = table[greys[at]];
  $("film").getContext("2d").putImageData(pixels, 0, 0);
}
