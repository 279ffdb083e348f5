// The page for labelling. Documents and labels only ever reach it as text, never as HTML.

const $ = id => document.getElementById(id);
const KEYS = 9, POLL_MS = 700;
const SCORES = {accuracy: "accuracy", micro_f1: "micro F1", rmse: "RMSE"};

let progress = null;       // the server's last account of the labels and the model
let names = [];            // the classes or tags. A new one goes last, so that no key moves.
let reviewing = false;     // whether the doubted labels are shown, or the unlabeled documents
const lists = {false: [], true: []};  // by `reviewing`: the current document, and those after it
const undoable = [];        // what can be undone
let keyed = [];            // the names on the number keys for this document
let ticked = new Set();    // its tags
let choices = [], selected = 0;
let busy = false, started = false, drawn = "";

const current = () => lists[reviewing][0];
const hasTags = () => progress.task === "multilabel", hasNumbers = () => progress.task === "regression";
const post = (path, body) => ask(path, null, JSON.stringify(body));
const count = number => number.toLocaleString("en");
const percent = share => `${Math.round(100 * share)}%`;
const folded = name => name.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().replace(/[\s_]+/g, " ").trim();
const spelt = label => Array.isArray(label) ? label.join(", ") || "no tags"
  : typeof label === "number" ? String(Number(label.toPrecision(6))) : label;
const guessed = label => spelt(typeof label === "number" ? Number(label.toPrecision(3)) : label);

function make(tag, children, properties = {}) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...[children].flat());
  return element;
}

// Actions. One runs at a time, since a key that comes meanwhile was not meant for the next document.

async function act(failure, action) {
  if (busy) return;
  busy = document.body.ariaBusy = true;
  try {
    await action();
    $("problem").textContent = "";
  } catch (error) {
    const reason = error instanceof Refusal ? error.message : "The server did not answer. Is it running?";
    $("problem").textContent = `${failure} ${reason}`.trim();
  } finally {
    busy = document.body.ariaBusy = false;
  }
}

async function advance(again = false) {
  try {
    if (!reviewing && !current()) lists.false = [await post("next", {again})].filter(Boolean);
    if (!reviewing && !current()) await poll();
  } catch (error) {
    started = false;  // Polling asks again once the server is back.
    if (error instanceof Refusal) throw error;
  } finally {
    show();
  }
}

const save = label => current() && act("The label was not saved.", async () => {
  const item = current(), saved = await post("label", {key: item.key, label, review: reviewing});
  if (!hasNumbers()) names = [...new Set([...names, ...[saved.label].flat()])];
  undoable.push({item: lists[reviewing].shift(), reviewing, entry: saved.entry});
  $("saved").replaceChildren("Saved as ", make("bdi", spelt(saved.label)));
  await advance();
});

const skip = () => current() && act("", async () => {
  undoable.push({item: lists[reviewing].shift(), reviewing});
  $("saved").textContent = "Skipped";
  await advance();
});

const undo = () => undoable.length && act("The label was not undone.", async () => {
  const last = undoable.at(-1);
  if (last.entry) await post("undo", {entry: last.entry});
  undoable.pop();
  reviewing = last.reviewing;
  lists[reviewing] = [last.item, ...lists[reviewing].filter(item => item.key !== last.item.key)];
  $("saved").textContent = last.entry ? "Undone" : "";
  show();
});

const openList = doubted => act("", async () => {
  if (doubted) lists.true = await ask("doubts");
  reviewing = doubted;
  await advance();
});

function choose(name) {
  if (!hasTags()) return save(name);
  if (!ticked.delete(name)) ticked.add(name);
  if (!keyed.includes(name)) keyed.push(name);
  stopTyping();
}

function submit() {
  const typed = $("search").value.trim();
  if (hasNumbers()) return typed && save(typed);
  if (typed) return choose(choices[selected].name);
  if (hasTags()) save([...ticked]);
}

function stopTyping() {
  $("search").value = "";
  if (hasNumbers()) $("search").focus(); else $("search").blur();
  showChoices();
}

// Drawing

function show() {
  const item = current();
  $("new-list").ariaPressed = !reviewing;
  $("doubt-list").ariaPressed = reviewing;
  $("work").hidden = !item;
  $("empty").hidden = Boolean(item);
  $("undo").disabled = !undoable.length;
  $("skip").disabled = !item;
  $("save").hidden = !item || !(hasTags() || hasNumbers());
  $("doubts").replaceChildren(...(reviewing ? lists.true.map(doubtRow) : []));
  if (!item) {
    $("again").hidden = reviewing || !started || !progress.skipped;
    $("why-empty").textContent = reviewing ? "The model doubts no other label."
      : !started ? "Waiting for the server…"
      : progress.skipped ? "Every document has been shown." : "Every document has a label.";
    return;
  }
  const fields = [["id", item.id], ...Object.entries(item.keywords).map(([name, values]) => [name, values.join(", ")])];
  if (reviewing) fields.push(["labelled", spelt(item.label)], ["the model says", guessed(item.suggested)]);
  $("fields").replaceChildren(...fields.map(([name, value]) => make("div", [make("dt", name), make("dd", value, {dir: "auto"})])));
  $("text").textContent = item.text + (item.cut ? "\n[The rest is too long to show.]" : "");
  $("text").scrollTop = 0;

  // While all names fit on the keys, each keeps its key. Past that, the likeliest come first.
  const own = reviewing ? [item.label].flat() : [], likely = item.likely.map(([name]) => name);
  keyed = hasNumbers() ? [] : names.length <= KEYS ? [...names]
    : [...new Set([...own, ...likely, ...[...names].reverse()])].slice(0, Math.max(KEYS, own.length));
  ticked = new Set(hasTags() && reviewing ? item.label : []);
  showPrompt(item);
  stopTyping();
}

function showPrompt(item) {
  const kind = hasTags() ? "tag" : "class";
  const keys = make("span", ["Press a number. ", make("kbd", "/"), " or a letter starts typing."], {className: "keys"});
  const guess = item.suggested === null ? "" : ` The model says ${guessed(item.suggested)}.`;
  $("prompt").replaceChildren(...(hasNumbers() ? [`Which number?${guess}`]
    : [hasTags() ? "Which tags? " : "Which class? ", keyed.length ? keys : ""]));
  $("search").placeholder = hasNumbers() ? "Type a number"
    : keyed.length ? `Find a ${kind}, or name a new one` : `Name the first ${kind}, and press Enter`;
  $("search").inputMode = hasNumbers() ? "decimal" : "text";
}

function matching(typed) {
  const wanted = folded(typed), words = wanted.split(" ");
  const rank = name => folded(name) === wanted ? 0 : folded(name).startsWith(wanted) ? 1 : 2;
  const all = [...new Set([...keyed, ...names])];
  const found = all.filter(name => words.every(word => folded(name).includes(word)))
    .sort((a, b) => rank(a) - rank(b)).slice(0, KEYS - 1).map(name => ({name}));
  const exists = all.some(name => name.toLowerCase() === typed.toLowerCase());
  return exists ? found : [...found, {name: typed, isNew: true}];
}

function showChoices(place = 0) {
  if (!current()) return;
  const typed = hasNumbers() ? "" : $("search").value.trim(), chances = new Map(current().likely);
  const suggested = [current().suggested].flat();
  choices = typed ? matching(typed) : keyed.map(name => ({name}));
  selected = (place + choices.length) % choices.length;
  $("choices").replaceChildren(...choices.map(({name, isNew}, i) => {
    const note = isNew ? `new ${hasTags() ? "tag" : "class"}` : chances.has(name) ? percent(chances.get(name)) : "";
    const key = typed ? i === selected && "Enter" : i < KEYS && String(i + 1);
    const breakable = name.split(/(?<=_)/).flatMap(part => [part, make("wbr", [])]);
    return make("div", [key ? make("kbd", key) : "", make("bdi", breakable), make("span", note, {className: "note"})], {
      id: `choice-${i}`, role: "option", onclick: () => choose(name),
      className: suggested.includes(name) ? "likeliest" : "",
      ariaSelected: Boolean(typed) && i === selected, ariaChecked: hasTags() ? ticked.has(name) : null,
    });
  }));
  $("search").setAttribute("aria-activedescendant", typed ? `choice-${selected}` : "");
}

function doubtRow(item, place) {
  const note = ["Labelled ", make("bdi", spelt(item.label)), ", and the model says ", make("bdi", guessed(item.suggested))];
  const open = () => act("", async () => {
    lists.true.unshift(...lists.true.splice(place, 1));
    show();
    scrollTo(0, 0);
  });
  const lines = [make("span", item.text.slice(0, 200), {dir: "auto"}), make("span", note, {className: "note"})];
  return make("li", make("button", lines, {onclick: open, ariaCurrent: place === 0}));
}

function showProgress() {
  const {estimate, classes, labeled, documents, random, file, problem} = progress;
  $("warning").textContent = problem;
  $("total").textContent = `${count(labeled)} of ${count(documents)} labelled`;
  $("file").textContent = `Each label is saved in ${file} at once.`;
  const most = classes.reduce((most, [, size]) => Math.max(most, size), 1);
  $("classes").replaceChildren(...classes.map(([name, size]) => {
    const row = make("li", [make("bdi", name), make("span", count(size))]);
    row.style.setProperty("--share", percent(size / most));
    return row;
  }));
  $("classes").hidden = !classes.length;
  $("interval").hidden = !estimate || hasNumbers();
  if (!estimate) {
    $("score").textContent = "No score yet";
    $("sureness").textContent = `A fair score needs ${progress.needed} labelled documents that were drawn at random, `
      + `as every fifth one is. There ${random === 1 ? "is" : "are"} ${count(random)} so far.`;
    return;
  }
  const shown = hasNumbers() ? guessed : percent, [low, high] = estimate.interval;
  $("score").replaceChildren(make("strong", shown(estimate.value)), ` ${SCORES[estimate.name]}`);
  Object.assign($("interval").firstChild.style, {left: percent(low), right: percent(1 - high)});
  $("sureness").textContent = `95% interval ${shown(low)} to ${shown(high)}, on ${count(estimate.size)} documents `
    + "that were not picked by the model. Each was predicted without its own label.";
}

async function poll() {
  progress = await ask("progress");
  $("login").hidden = true;
  const known = new Set(progress.classes.map(([name]) => name));
  names = [...new Set([...names.filter(name => known.has(name) || !progress.fresh), ...known])];
  document.body.dataset.fresh = progress.fresh;
  if (drawn !== (drawn = JSON.stringify(progress))) showProgress();
}

async function keepPolling() {
  try {
    await poll();
    if (!started && !busy) {
      started = true;
      await act("", advance);
    }
  } catch (error) {
    drawn = "";
    $("warning").textContent = error instanceof Refusal ? error.message : "The server does not answer. Trying again…";
    if (!$("login").hidden && document.activeElement === document.body) $("token").focus();
  }
  setTimeout(keepPolling, POLL_MS);
}

// Keys and buttons

addEventListener("keydown", event => {
  const {key, target} = event, search = $("search");
  const isShortcut = (event.ctrlKey || event.metaKey || event.altKey) && !event.getModifierState("AltGraph");
  if (!progress || target === $("token") || isShortcut || event.isComposing) return;
  const isTyping = target === search, isBlank = !search.value;
  const commands = {
    ...(isBlank && {ArrowLeft: undo, ArrowRight: skip, "?": () => openList(!reviewing)}),
    ...(target.tagName !== "BUTTON" && {Enter: submit}),
    Escape: stopTyping,
    ...(!isBlank && {ArrowDown: () => showChoices(selected + 1), ArrowUp: () => showChoices(selected - 1)}),
    ...(!isTyping && {"/": () => search.focus()}),
    ...(!isTyping && isBlank
      && Object.fromEntries(keyed.slice(0, KEYS).map((name, i) => [i + 1, () => choose(name)]))),
  };
  if (Object.hasOwn(commands, key)) {
    event.preventDefault();
    if (!event.repeat) commands[key]();  // A key that is held down must not label a whole run.
  } else if (!isTyping && /^(\S|Dead|Process)$/u.test(key)) {
    if (/\d/.test(key) && keyed.length) return;  // a number with no label on it
    search.focus();
  }
});

$("search").oninput = () => showChoices();
$("login").onsubmit = event => event.preventDefault();
const buttons = {
  "undo": undo, "skip": skip, "save": submit, "again": () => act("", () => advance(true)),
  "new-list": () => openList(false), "doubt-list": () => openList(true),
};
for (const [id, action] of Object.entries(buttons)) {
  $(id).onclick = () => {
    $(id).blur();  // Enter must then save the label, and not press this button again.
    action();
  };
}
keepPolling();
