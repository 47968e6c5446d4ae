const find = (selector) => document.querySelector(selector);
const photos = (count) => `${count} photo${count === 1 ? "" : "s"}`;

// In the order in which they were added: {file, batch, row, status, answer}. The status is waiting, working,
// failed (no reply), or the answer's own: ok, unsure or error.
let entries = [];
let batch = 0;
let sending = false;

function add(files) {
  if (!files.length) return;
  if (!files.some(looksLikePhoto)) {
    const what = files.length === 1 ? `${files[0].name} is not a photo` : `None of these ${files.length} files is a photo`;
    return tell(`${what}. Choose JPEG, PNG, HEIC, TIFF or WebP files. For a folder, open it and choose its photos.`);
  }
  tell("");
  // Out of sight, so that an earlier diagnosis is never taken for the new leaf's.
  find("#earlier").prepend(...find("#latest").children);
  find("#history").open = false;
  batch += 1;
  for (const file of files) {
    const entry = {file, batch, row: find("#row").content.firstElementChild.cloneNode(true)};
    entry.row.querySelector("h3").textContent = file.name;
    find("#latest").append(entry.row);
    entries.push(entry);
    mark(entry, "waiting", "Waiting…");
  }
  sendAll();
}

function looksLikePhoto(file) {
  return file.type.startsWith("image/") || server.suffixes.some((suffix) => file.name.toLowerCase().endsWith(suffix));
}

function tell(text) {
  Object.assign(find("#notice"), {textContent: text, hidden: !text});
  find("#notice").scrollIntoView({block: "nearest"});
}

function mark(entry, status, text) {
  entry.status = entry.row.dataset.status = status;
  entry.row.querySelector(".content").textContent = text;
}

async function sendAll() {
  summarise();
  if (sending) return;
  sending = true;
  for (let entry; (entry = nextEntry()); summarise()) {
    mark(entry, "working", "Working…");
    try {
      entry.answer = await send(entry.file);
      mark(entry, entry.answer.status, "");
      entry.row.querySelector(".content").innerHTML = entry.answer.html; // the server's template has escaped it
    } catch (error) {
      mark(entry, "failed", `No answer. ${error.message}`);
    }
    if (entry.row === find("#latest").firstElementChild) entry.row.scrollIntoView({block: "nearest"});
  }
  sending = false;
}

function nextEntry() {
  const waiting = entries.filter((entry) => entry.status === "waiting");
  return waiting.find((entry) => entry.batch === batch) ?? waiting[0];
}

async function send(file) {
  const fail = (message) => () => { throw new Error(message); };
  const unreachable = fail("The model cannot be reached. Check your connection, and that plant-models is still running.");
  const unopened = fail("The file cannot be opened. It may be a folder, or may have been moved.");
  const body = file.size > server.maxBytes ? null : await file.arrayBuffer().catch(unopened);
  const query = new URLSearchParams({token: server.token, name: file.name, size: file.size});
  const response = await fetch(`answer?${query}`, {method: "POST", body}).catch(unreachable);
  if (response.status === 403) throw new Error(await response.text());
  if (!response.ok) throw new Error("The model failed on this photo. The window that runs plant-models shows why.");
  return response.json().catch(unreachable);
}

function summarise() {
  const latest = entries.filter((entry) => entry.batch === batch);
  const answered = entries.filter((entry) => entry.answer).length;
  find("#results").hidden = !entries.length;
  find("#summary").textContent = summary(latest);
  Object.assign(find("#download"), {textContent: `Save CSV of ${photos(answered)}`, hidden: !answered});
  find("#retry").hidden = !entries.some((entry) => entry.status === "failed");
  find("#history").hidden = entries.length === latest.length;
  find("#history summary").textContent = `Earlier: ${photos(entries.length - latest.length)}`;
}

function summary(latest) {
  const count = (status) => latest.filter((entry) => entry.status === status).length;
  const left = count("waiting") + count("working");
  if (left) return `Working on photo ${latest.length - left + 1} of ${latest.length}…`;
  const labels = new Map();
  for (const {answer} of latest.filter((entry) => entry.status === "ok")) {
    labels.set(answer.label, (labels.get(answer.label) ?? 0) + 1);
  }
  const parts = [...labels].sort((one, other) => other[1] - one[1]);
  parts.push(["not sure", count("unsure")], ["not read", count("error")], ["no answer", count("failed")]);
  const counted = parts.filter(([, number]) => number).map(([name, number]) => `${name} (${number})`);
  return `${photos(latest.length)}: ${counted.join("; ")}.`;
}

find("#choose").onclick = () => find("#files").click();
find("#files").onchange = find("#capture").onchange = ({target}) => {
  add([...target.files]);
  target.value = ""; // so that the same file can be chosen again
};
document.ondragover = (event) => {
  event.preventDefault();
  document.body.classList.add("dragging");
};
document.ondragleave = () => document.body.classList.remove("dragging");
document.ondrop = (event) => {
  event.preventDefault();
  document.body.classList.remove("dragging");
  add([...event.dataTransfer.files]);
};

const enlarge = ({target}) => target.closest(".pictures")?.classList.toggle("large");
find("#results").onclick = enlarge;
find("#results").onkeydown = (event) => { if (event.key === "Enter") enlarge(event); };
find("#download").onclick = () => {
  const answers = entries.flatMap((entry) => entry.answer ?? []);
  const csv = new Blob([answers[0].header, ...answers.map((answer) => answer.line)], {type: "text/csv"});
  Object.assign(document.createElement("a"), {href: URL.createObjectURL(csv), download: "predictions.csv"}).click();
};
find("#retry").onclick = () => {
  for (const entry of entries) if (entry.status === "failed") mark(entry, "waiting", "Waiting…");
  sendAll();
};
find("#clear").onclick = () => {
  for (const entry of entries) entry.row.remove();
  entries = [];
  tell("");
  summarise();
};

find("#take").onclick = async () => {
  // A phone has its own camera app. Over plain HTTP, browsers allow the live camera only on the server's computer.
  if (matchMedia("(pointer: coarse)").matches || !navigator.mediaDevices) return find("#capture").click();
  try {
    find("video").srcObject = await navigator.mediaDevices.getUserMedia({video: {width: {ideal: 1920}}});
    await find("video").play();
    find("#camera").showModal();
  } catch {
    tell("No camera can be used. Allow this page to use it, or choose a photo instead.");
  }
};
find("#shoot").onclick = () => {
  const video = find("video");
  const canvas = Object.assign(document.createElement("canvas"), {width: video.videoWidth, height: video.videoHeight});
  canvas.getContext("2d").drawImage(video, 0, 0);
  canvas.toBlob((blob) => add([new File([blob], `camera-${batch + 1}.jpg`)]), "image/jpeg", 0.95);
  find("#camera").close();
};
find("#cancel").onclick = () => find("#camera").close();
find("#camera").onclose = () => find("video").srcObject.getTracks().forEach((track) => track.stop());
