// Asks the server for its state, and shows it. Each answer is complete in itself.
import {Chart, axisFor, colours, prefixed, rounded} from "./chart.js";

const POLL_MS = 200, PATIENCE_MS = 3000, STOPPED_SECONDS = 2;

const element = id => document.getElementById(id);
const milliseconds = seconds => `${rounded(seconds * 1000)} ms`;
const moment = seconds => `${Number(seconds.toPrecision(13))} s`;

// All text reaches the page through here and through fill, so none becomes markup.
function say(id, text) {
  if (element(id).textContent !== text)
    element(id).textContent = text;
}

function fill(id, rows, isWarning = () => false) {
  element(id).replaceChildren();
  for (const texts of rows) {
    const row = element(id).insertRow();
    row.classList.toggle("warning", isWarning(texts));
    for (const text of texts)
      row.insertCell().textContent = text;
  }
}

function showHistory(display) {
  const {history, column_seconds: step, positions} = display, latest = history.at(-1);
  const each = key => history.map(column => column[key]);
  // The axis grows by doubling, so that a short pulse fills it.
  const span = step * 2 ** Math.max(Math.ceil(Math.log2(history.length)), 6);
  const time = {...display.time, to: Math.min(display.time.to, display.time.from + span)};
  if (positions) {
    new Chart(element("positions"), time, positions.y)
      .picture(positions, time.from + step * history.length);
    say("positions-note", `brightest ${prefixed(positions.peak, "counts/s")}`);
  }

  const losses = each("loss").map(loss => 100 * loss);
  const right = {...axisFor("loss", losses, 20), unit: "%"};
  const rate = new Chart(element("rate"), time, axisFor("counts/s", each("rate"), 1), {right});
  rate.shade(each("flagged"), step, colours.flag, 4);
  rate.steps(losses, step, colours.second, right);
  rate.steps(each("rate"), step, colours.first);
  say("rate-note", prefixed(latest.rate, "counts/s"));
  say("loss-note", `pile-up loss ${losses.at(-1).toFixed(1)} % (right axis)`);
  if (!display.tomogram)
    return;

  const ratios = axisFor("band / rest", [...each("ratio"), ...each("usual")], 0.01);
  const ratio = new Chart(element("ratio"), time, ratios);
  ratio.shade(each("alarm"), step, colours.alarm);
  ratio.steps(each("usual"), step, colours.second);
  ratio.steps(each("ratio"), step, colours.first);
  say("ratio-note", `now ${rounded(latest.ratio)}`);
  say("usual-note", `usual ${rounded(latest.usual)}`);
}

function showExposure({spectrum, energy, exposure_seconds: seconds, image}) {
  new Chart(element("spectrum"), energy, axisFor("counts", spectrum, 4))
    .steps(spectrum, (energy.to - energy.from) / spectrum.length, colours.first);
  const over = `over ${milliseconds(seconds)}`;
  say("spectrum-note", `${prefixed(spectrum.reduce((a, b) => a + b), "counts")} ${over}`);
  say("positions-name", image ? "Image" : "Position against time");
  if (image) {
    new Chart(element("positions"), image.x, image.y, {isToScale: true}).picture(image);
    say("positions-note", `${over}, brightest ${prefixed(image.peak, "counts/s")}`);
  }
}

function showTomogram(tomogram) {
  const chart = new Chart(element("tomogram"), tomogram.x, tomogram.y, {isToScale: true});
  const {r, z, core, total, chi_squared: misfit, poor} = tomogram.figures;
  const metres = value => value === null ? "unknown" : `${value.toFixed(3)} m`;
  chart.picture(tomogram);
  chart.ellipse(...tomogram.outline);
  say("tomogram-note", poor ? "does not explain the counts" : "latest slice, all energies");
  fill("figures", [["centroid R", metres(r)], ["centroid Z", metres(z)],
                   ["core's share", total > 0 ? `${(100 * core / total).toFixed(1)} %` : "unknown"],
                   ["χ² a channel", rounded(misfit)], ["fit", poor ? "poor" : "good"]],
       texts => texts[1] === "poor");
}

// Gives a class, a verdict and a reason. Without fresh, whole slices it never says that all is well.
function judge(alarm, display, isLive) {
  const past = alarm.count ? `Alarms so far: ${alarm.count}, the last at ${moment(alarm.began)}.` : "";
  if (!isLive)
    return ["unsure", "Alarm unknown", alarm.on ? "It was on when the data stopped." : past];
  if (alarm.on)
    return ["on", "ALARM", `Since ${moment(alarm.began)}, the impurity's band in the core is ` +
                           "raised against the other energies."];
  if (display.history.at(-1).flagged)
    return ["unsure", "Alarm unknown", `The slices have incidents. ${past}`];
  if (alarm.ratio === null || alarm.usual === null)
    return ["unsure", "Alarm not ready", `There are too few counts to judge. ${past}`];
  return ["", "No alarm", past];
}

function showAlarm({alarm, display}, isLive) {
  if (!alarm)
    return;
  const [look, verdict, reason] = judge(alarm, display, isLive);
  element("alarm").className = look;
  say("verdict", verdict);
  say("reason", reason);
}

function showTables({cards, incidents, latency, display}) {
  fill("cards", cards.map((card, i) => [`card ${i}`, prefixed(card.bytes, "bytes"), card.state]),
       texts => !["sending", "ended", "awaited"].includes(texts[2]));
  const rows = incidents.map(({kind, count, dropped_events: dropped}) =>
    [kind, `${count}×${dropped ? `, ${prefixed(dropped, "events")} lost` : ""}`]);
  fill("incidents", rows.length ? rows : [["none"]], texts => texts.length > 1);
  fill("latency", Object.entries(latency).map(([name, seconds]) =>
    [name, display ? milliseconds(seconds) : "unknown"]));
}

function show(state) {
  const {display, age} = state;
  const isLive = !!display && age < STOPPED_SECONDS + display.slice_seconds;
  document.body.className = isLive ? "live" : "";
  say("link", isLive ? "Live" : display ? `No data for ${Math.floor(age)} s` : "No data yet");
  say("title", document.title = state.title || "gemsxr");
  say("progress", display ? `pulse ${state.pulse}, slice ${display.slices - 1}` : "");
  for (const part of document.querySelectorAll(".plasma, #alarm"))
    part.hidden = !state.alarm;
  showAlarm(state, isLive);
  showTables(state);
  if (!display) { // a new server: what the last one showed must go
    document.querySelectorAll("canvas").forEach(canvas => canvas.width = 0);
    document.querySelectorAll("small, #figures").forEach(note => note.replaceChildren());
    return;
  }
  showHistory(display);
  showExposure(display);
  if (display.tomogram)
    showTomogram(display.tomogram);
}

async function ask() {
  try {
    return await (await fetch("state", {signal: AbortSignal.timeout(PATIENCE_MS)})).json();
  } catch {
    return null;
  }
}

async function poll(last, heardAt) {
  const state = await ask();
  setTimeout(poll, POLL_MS, state ?? last, state ? Date.now() : heardAt);
  if (state)
    return show(state);
  document.body.className = "lost";
  const seconds = Math.floor((Date.now() - heardAt) / 1000);
  say("link", `No connection to the server for ${seconds} s; retrying`);
  showAlarm(last, false);
}

poll({}, Date.now());
