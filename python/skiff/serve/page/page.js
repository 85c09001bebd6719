// Sends a file to the server and shows the answer. Whatever comes from a file or from the server
// enters the document as textContent, and the page's policy forbids markup from strings.
const $ = (id) => document.getElementById(id);
let chosenFile = null;
let inFlight = null;

function say(text, hasFailed = false) {
  $("status").textContent = text;
  $("status").classList.toggle("failed", hasFailed);
}

async function ask(path, options = {}) {
  const token = $("token").value.trim();
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const response = await fetch(path, { ...options, headers });
  $("sign-in").hidden = response.status !== 401;
  if (response.status === 401) throw new Error(token ? "The token is wrong." : "A token is needed.");
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  const milliseconds = /total;dur=([\d.]+)/.exec(response.headers.get("Server-Timing"))?.[1];
  return { ...answer, milliseconds: Number(milliseconds) };
}

async function listModels() {
  try {
    const { ocr, tasks, models } = await ask("v1");
    const options = Object.entries(tasks).map(
      ([name, kind]) => new Option(`${name} (${kind})`, `v1/tasks/${encodeURIComponent(name)}`),
    );
    if (ocr) options.unshift(new Option("OCR", "v1/ocr"));
    $("route").replaceChildren(...options);
    $("route").hidden = $("drop").hidden = options.length === 0;
    say(options.length ? "" : `These models take only tensors, at /v2: ${models.join(", ")}`);
  } catch (error) {
    say(error.message, true);
  }
}

const colourOf = (id) => `hsl(${(id * 137.5 + 210) % 360} 75% 50%)`;

// A mask is runs of equal values, row after row.
function paintMask(context, { shape: [, width], values, counts }, left, top, colourOfValue) {
  let start = 0;
  values.forEach((value, run) => {
    const end = start + counts[run];
    const colour = colourOfValue(value);
    if (colour) context.fillStyle = colour;
    while (colour && start < end) {
      const x = start % width;
      const length = Math.min(end - start, width - x);
      context.fillRect(left + x, top + Math.floor(start / width), length, 1);
      start += length;
    }
    start = end;
  });
}

function addFinding(section, text, score, corners, colour) {
  const row = section.querySelector("ol").appendChild(document.createElement("li"));
  row.appendChild(document.createElement("bdi")).textContent = text;
  row.appendChild(document.createElement("small")).textContent = score.toFixed(3);
  if (colour) row.style.borderLeftColor = colour;
  if (!corners) return;
  const svg = section.querySelector("svg");
  const outline = svg.appendChild(document.createElementNS(svg.namespaceURI, "polygon"));
  outline.setAttribute("points", corners.join(" "));
  if (colour) outline.style.stroke = colour;
  const pair = [row, outline];
  for (const element of pair) {
    element.onpointerenter = () => pair.forEach((each) => each.classList.add("marked"));
    element.onpointerleave = () => pair.forEach((each) => each.classList.remove("marked"));
  }
}

async function showPage(page, bitmap) {
  const section = $("page").content.firstElementChild.cloneNode(true);
  const canvas = section.querySelector("canvas");
  const scale = Math.min(1, 2000 / Math.max(page.width, page.height));
  canvas.width = Math.ceil(page.width * scale);
  canvas.height = Math.ceil(page.height * scale);
  section.querySelector("svg").setAttribute("viewBox", `0 0 ${page.width} ${page.height}`);
  if (page.image) {
    const bytes = Uint8Array.from(atob(page.image), (character) => character.charCodeAt(0));
    bitmap = await createImageBitmap(new Blob([bytes]));
  }
  const context = canvas.getContext("2d");
  context.scale(scale, scale);
  context.drawImage(bitmap, 0, 0, page.width, page.height);
  context.globalAlpha = 0.45;
  if (page.mask) paintMask(context, page.mask, 0, 0, colourOf);
  for (const { text, score, box } of page.lines ?? []) addFinding(section, text, score, box);
  for (const { id, label, score } of page.labels ?? []) {
    addFinding(section, label, score, null, page.mask && colourOf(id));
  }
  for (const { id, label, score, box, corners, mask } of page.boxes ?? []) {
    const [left, top, right, bottom] = box;
    const upright = [[left, top], [right, top], [right, bottom], [left, bottom]];
    addFinding(section, label, score, corners ?? upright, colourOf(id));
    if (mask) paintMask(context, mask, Math.trunc(left), Math.trunc(top), (on) => on && colourOf(id));
  }
  return section;
}

async function send(file) {
  if (!file || $("drop").hidden) return;
  chosenFile = file;
  inFlight?.abort();
  const { signal } = (inFlight = new AbortController());
  say(`Sending ${file.name}…`);
  $("pages").replaceChildren();
  try {
    // The server draws what the browser cannot, such as a PDF, and a TIFF's later pages.
    const isPlain = /^image\/(png|jpeg|bmp)$/.test(file.type);
    const bitmap = isPlain ? await createImageBitmap(file).catch(() => null) : null;
    const path = `${$("route").value}?image=${!bitmap}`;
    const { pages, milliseconds } = await ask(path, { method: "POST", body: file, signal });
    const sections = await Promise.all(pages.map((page) => showPage(page, bitmap)));
    signal.throwIfAborted();
    $("pages").replaceChildren(...sections);
    const count = pages.length === 1 ? "" : `${pages.length} pages in `;
    say(`${file.name}: ${count}${milliseconds.toFixed(1)} ms`);
  } catch (error) {
    if (!signal.aborted) say(`${file.name}: ${error.message}`, true);
  }
}

$("file").onchange = ({ target }) => {
  send(target.files[0]);
  target.value = ""; // The same file can then be chosen again.
};
$("route").onchange = () => send(chosenFile);
$("sign-in").onsubmit = (event) => {
  event.preventDefault();
  listModels();
};
document.onpaste = (event) => send(event.clipboardData.files[0]);
document.ondragleave = () => $("drop").classList.remove("over");
document.ondragover = (event) => {
  event.preventDefault();
  $("drop").classList.add("over");
};
document.ondrop = (event) => {
  event.preventDefault();
  $("drop").classList.remove("over");
  send(event.dataTransfer.files[0]);
};
listModels();
