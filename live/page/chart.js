// Axes, curves and pictures on a canvas. An axis is {name, unit, from, to}.

export const colours = {first: "#7cc4f2", second: "#c3a6f0", alarm: "#b3261e70", flag: "#f2b84b"};
const faint = "#9aa5b1", grid = "#ffffff18";

// From dark to bright, for the 64 levels of a picture.
const stops = [[0, 0, 4], [81, 18, 124], [183, 55, 121], [252, 137, 97], [252, 253, 191]];
const palette = Array.from({length: 64}, (_, level) => {
  const at = level / 63 * (stops.length - 1), below = Math.min(Math.floor(at), stops.length - 2);
  return [...stops[below].map((low, i) => low + (at - below) * (stops[below + 1][i] - low)), 255];
});

export function rounded(value) {
  return value === null ? "unknown" : String(Number(value.toPrecision(3)));
}

export function prefixed(value, unit = "") {
  const power = value < 1 ? 0 : Math.min(Math.floor(Math.log10(value) / 3), 4);
  return `${rounded(value / 1000 ** power)}${["", " k", " M", " G", " T"][power]} ${unit}`.trim();
}

// The least of 1, 2, 5, 10, 20 and so on that reaches `value`.
function roundUp(value) {
  const decade = 10 ** Math.floor(Math.log10(value));
  return decade * [1, 2, 5, 10].find(step => step * decade >= value * 0.999999);
}

// An axis from 0 that holds the values. Its end moves in steps, so that the chart stays calm.
export function axisFor(name, values, least) {
  const highest = Math.max(least, ...values), step = roundUp(highest / 4);
  return {name, from: 0, to: Math.ceil(highest / step) * step, label: prefixed};
}

function ticks(axis, most) {
  const step = roundUp((axis.to - axis.from) / Math.max(most, 3));
  const first = Math.ceil(axis.from / step), count = Math.floor(axis.to / step + 1e-9) - first + 1;
  return Array.from({length: count}, (_, i) => Number(((first + i) * step).toPrecision(13)));
}

export class Chart {
  // `right` is a second vertical axis. With `isToScale`, a unit is as long along x as along y.
  constructor(canvas, x, y, {right, isToScale} = {}) {
    const {clientWidth, clientHeight} = canvas;
    canvas.width = clientWidth * devicePixelRatio;
    canvas.height = clientHeight * devicePixelRatio;
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "12px system-ui, sans-serif";
    Object.assign(this, {pen, x, y, left: 64, top: 10});
    this.width = Math.max(clientWidth - this.left - (x.name === "time" ? 52 : 16), 1);
    this.height = Math.max(clientHeight - this.top - 36, 1);
    if (isToScale) {
      const scale = Math.min(this.width / (x.to - x.from), this.height / (y.to - y.from));
      this.left += Math.max((this.width - scale * (x.to - x.from)) / 2 - 24, 0);
      this.width = scale * (x.to - x.from);
      this.height = scale * (y.to - y.from);
    }
    this.bottom = this.top + this.height;
    this.drawAxes(right);
  }

  across(value) {
    return this.left + (value - this.x.from) / (this.x.to - this.x.from) * this.width;
  }

  up(value, axis = this.y) {
    return this.bottom - (value - axis.from) / (axis.to - axis.from) * this.height;
  }

  write(text, x, y, align, angle = 0) {
    this.pen.save();
    Object.assign(this.pen, {fillStyle: faint, textAlign: align, textBaseline: "middle"});
    this.pen.translate(x, y);
    this.pen.rotate(angle);
    this.pen.fillText(text, 0, 0);
    this.pen.restore();
  }

  drawAxes(right) {
    const {pen, x, y, left, top, width, height, bottom} = this;
    const title = axis => axis.unit ? `${axis.name} (${axis.unit})` : axis.name;
    pen.fillStyle = grid;
    for (const tick of ticks(x, width / 50)) {
      pen.fillRect(this.across(tick), top, 1, height);
      this.write(tick, this.across(tick), bottom + 11, "center");
    }
    for (const tick of ticks(y, height / 22)) {
      pen.fillRect(left, this.up(tick), width, 1);
      this.write((y.label ?? String)(tick), left - 6, this.up(tick), "right");
    }
    for (const tick of right ? ticks(right, height / 22) : [])
      this.write(`${tick} ${right.unit}`, left + width + 6, this.up(tick, right), "left");
    this.write(title(x), left + width / 2, bottom + 28, "center");
    this.write(title(y), left - 56, top + height / 2, "center", -Math.PI / 2);
  }

  // Each value holds for `step` along x, and null leaves a gap.
  steps(values, step, colour, axis = this.y) {
    const {pen} = this;
    Object.assign(pen, {strokeStyle: colour, lineWidth: 1.5});
    pen.beginPath();
    values.forEach((value, i) => {
      if (value === null)
        return;
      const from = this.x.from + i * step, height = this.up(Math.max(value, 0), axis);
      pen[i && values[i - 1] !== null ? "lineTo" : "moveTo"](this.across(from), height);
      pen.lineTo(this.across(from + step), height);
    });
    pen.stroke();
  }

  // Colours the steps that are true, from the top down.
  shade(marks, step, colour, height = this.height) {
    const edge = i => Math.round(this.across(this.x.from + i * step));
    this.pen.fillStyle = colour;
    marks.forEach((isMarked, i) => {
      if (isMarked)
        this.pen.fillRect(edge(i), this.top, Math.max(edge(i + 1) - edge(i), 1), height);
    });
  }

  // A picture's rows begin at the bottom, and a level is a character from "0" on.
  picture({columns, rows, levels}, to = this.x.to) {
    const image = new ImageData(columns, rows);
    for (let i = 0; i < levels.length; i++)
      image.data.set(palette[levels.charCodeAt(i) - 48],
                     4 * ((rows - 1 - Math.floor(i / columns)) * columns + i % columns));
    const cells = Object.assign(document.createElement("canvas"), {width: columns, height: rows});
    cells.getContext("2d").putImageData(image, 0, 0);
    const width = this.across(to) - this.left;
    // Where cells are smaller than pixels, smoothing keeps a narrow line from being skipped.
    this.pen.imageSmoothingEnabled =
      Math.min(width / columns, this.height / rows) * devicePixelRatio < 1;
    this.pen.drawImage(cells, this.left, this.top, width, this.height);
  }

  ellipse(x, y, halfWidth, halfHeight) {
    Object.assign(this.pen, {strokeStyle: "#ffffff90", lineWidth: 1});
    this.pen.beginPath();
    this.pen.ellipse(this.across(x), this.up(y), this.across(x + halfWidth) - this.across(x),
                     this.up(y) - this.up(y + halfHeight), 0, 0, 2 * Math.PI);
    this.pen.stroke();
  }
}
