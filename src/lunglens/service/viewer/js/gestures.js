// Mouse, pen and fingers, as drags and zooms.

/** Calls `drag(x, y, isRightButton)`, and `zoom(factor, x, y)` with a point from the centre. */
export function followGestures(target, { drag, zoom }) {
  const pointers = new Map();

  function fromCentre({ clientX, clientY }) {
    const { left, top, width, height } = target.getBoundingClientRect();
    return [clientX - left - width / 2, clientY - top - height / 2];
  }

  target.oncontextmenu = (event) => event.preventDefault();
  target.onpointerdown = (event) => {
    target.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, fromCentre(event));
  };
  target.onpointerup = target.onpointercancel = (event) => pointers.delete(event.pointerId);
  target.onpointermove = (event) => {
    const [before, now] = [pointers.get(event.pointerId), fromCentre(event)];
    if (!before) return;
    const other = [...pointers.values()].find((point) => point !== before);
    pointers.set(event.pointerId, now);
    if (other) {
      const apart = ([x, y]) => Math.hypot(x - other[0], y - other[1]) || 1;
      zoom(apart(now) / apart(before), ...other);
    } else {
      drag(now[0] - before[0], now[1] - before[1], event.buttons === 2);
    }
  };
  target.onwheel = (event) => {
    event.preventDefault();
    zoom(Math.exp(-event.deltaY / 400), ...fromCentre(event));
  };
}
