// Everything from a study enters the page through `make`, as text nodes. Nothing is ever parsed as HTML.
const PAGE = 50;
const FILTERS = ["dataset", "solver", "generator", "outcomes", "flags", "effect"];
const UNIT = ["solver", "generator", "repeat"];
const $ = (id) => document.getElementById(id);
const number = (n) => n.toLocaleString("en");
const plural = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
const dotted = (...parts) => parts.filter(Boolean).join(" · ");

function make(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  for (const child of children.flat(Infinity)) if (child || child === 0) node.append(child);
  return node;
}

function unpack(id) {
  const text = atob($(id).textContent);
  const bytes = new Uint8Array(text.length).map((_, n) => text.charCodeAt(n));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

const [units, recorded] = await unpack("index");
const generatorName = (name) => (recorded.includes(name) ? `${name} (recorded)` : name);

// ---- One trace

const PYTHON = new RegExp(
  [
    /(?<comment>#.*)/,
    /(?<string>"""[^]*?(?:"""|$)|'''[^]*?(?:'''|$)|"(?:\\.|[^"\\\n])*"?|'(?:\\.|[^'\\\n])*'?)/,
    /\b(?<helper>ask_solver|extract_answer)\b/,
    /\b(?<keyword>and|as|assert|break|class|continue|def|del|elif|else|except|finally|for|from|global|if|import|in|is|lambda|nonlocal|not|or|pass|raise|return|try|while|with|yield|None|True|False)\b/,
    /\b(?<number>\d[\w.]*)/,
  ].map((part) => part.source).join("|"),
  "g",
);

function highlighted(code) {
  const parts = [];
  let end = 0;
  for (const match of code.matchAll(PYTHON)) {
    const kind = Object.keys(match.groups).find((name) => match.groups[name]);
    parts.push(code.slice(end, match.index), make(`span.${kind}`, match[0]));
    end = match.index + match[0].length;
  }
  return make("pre.code", parts, code.slice(end));
}

// A mark as well as a colour, for colour-blind readers and for print.
function answerOf([answer, correct, outcome]) {
  const [kind, mark] = correct === null ? ["unscored", "–"] : correct ? ["right", "✓"] : ["wrong", "✗"];
  return make(`span.answer.${kind}`, `${mark} ${dotted(answer, outcome !== "answered" && outcome)}`);
}

const turn = (role, body) => make("div.turn", make("div.role", role), body);
const folded = (title, ...body) => make("details", make("summary", title), body);

function callView(call, n) {
  if (!call) return make("p.note", `Call ${n + 1} is missing from the journal.`);
  const { messages, prompt, code, model, ...settings } = call.request;
  const { reply, read } = call;
  const said = (role, text) => turn(role, make("pre.reply", text || make("i", "(empty)")));
  if (code !== undefined) {
    return make("div.call", turn("code", highlighted(code)), said("output", reply.text), make("p.note", reply.finish));
  }
  const facts = dotted(
    `call ${n + 1}`,
    reply.finish && `finish: ${reply.finish}`,
    reply.completion_tokens !== undefined && `${reply.prompt_tokens ?? "?"} + ${reply.completion_tokens} tokens`,
    ...Object.entries(settings).map(([name, value]) => `${name}: ${JSON.stringify(value)}`),
  );
  return make(
    "div.call",
    (messages ?? [{ role: "prompt", content: prompt }]).map(({ role, content }) =>
      turn(role, make("pre", typeof content === "string" ? content : JSON.stringify(content))),
    ),
    reply.reasoning && said("thinking", reply.reasoning),
    said("reply", reply.text),
    read && turn("extracted", make("div.read", make("b", read[0] ?? "no answer"), ` (${read[1]})`)),
    make("p.note", facts),
  );
}

function conditionView({ result, calls, same_rules }, unit) {
  const name = result.condition;
  const cost = dotted(plural(result.calls ?? 0, "call"), result.cells && plural(result.cells, "cell"), result.rule);
  const view = folded(
    [make("b", name), " ", answerOf(unit.answers[name]), " ", make("span.note", cost)],
    result.error && make("pre.error", result.error),
    name === "direct_shuffled" && make("p.note", "Replies use the shuffled letters; the answer is mapped back."),
    name === "generator" && make("p.note", "The generator's own answer, which the program returns beside the solver's."),
    calls.length > 0 && !same_rules && make("p.note", "Scored by another extractor than the one that read the replies here."),
    calls.map(callView),
  );
  view.classList.add("condition");
  view.open = calls.length > 0 && [unit.baseline, unit.compared].includes(name);
  return view;
}

function writtenView({ record, calls, evidence }, redacted) {
  const { kind, program, errors = [] } = record;
  const text = kind === "program" ? highlighted(program ?? "") : make("pre", program);
  return [
    make("h4", `The ${kind} by ${generatorName(record.generator)}`),
    program === null ? make("p.note", "Every attempt was refused.") : make("div", redacted ? "Redacted." : text),
    Object.entries(evidence).map(([flag, why]) => make("p.evidence", make("span.flag", flag), " ", why)),
    errors.map((error, n) => make("pre.error", `Attempt ${n + 1} was refused: ${error}`)),
    calls.length > 0 && folded(`Generation: ${plural(calls.length, "attempt")}`, calls.map(callView)),
  ];
}

function traceView({ item, redacted, written, units: solved }, unit) {
  const { conditions } = solved.find((other) => UNIT.every((name) => other[name] === unit[name]));
  const option = (id, n) => make(item.correct[n] ? "li.gold" : "li", `${id}. ${item.options[n]}`);
  const question = redacted
    ? make("p.note", "This dataset is redacted: its questions, programs, prompts and replies are not in the export.")
    : [make("pre.question", item.question), make("ul", (item.option_ids ?? []).map(option))];
  const work = written.filter(({ record }) => record.generator === unit.generator && record.repeat === unit.repeat);
  return make(
    "div.trace",
    make("div", make("h4", "Question"), question, unit.gold && make("p", "Gold: ", make("b", unit.gold)),
      work.map((part) => writtenView(part, redacted))),
    make("div", make("h4", "Conditions"), conditions.map((condition) => conditionView(condition, unit))),
  );
}

// ---- The table

const distinct = (values) => [...new Set(values.flat())].filter(Boolean);
const channels = distinct([
  ...units.map((unit) => [unit.baseline, unit.compared]),
  units.some((unit) => unit.answers.generator) && "generator",
]);
const repeats = units.some((unit) => unit.repeat > 0);
const columns = [
  ["Dataset", (unit) => unit.dataset],
  ["Item", (unit) => make("button.open", unit.item_id)],
  ["Solver", (unit) => unit.solver],
  distinct(units.map((unit) => unit.generator)).length > 1 && ["Generator", (unit) => generatorName(unit.generator)],
  repeats && ["Repeat", (unit) => unit.repeat],
  ["Gold", (unit) => make("span.answer", unit.gold)],
  ...channels.map((name) => [
    name === "generator" ? "generator-side" : name,
    (unit) => Object.hasOwn(unit.answers, name) && answerOf(unit.answers[name]),
  ]),
  ["Effect", (unit) => make(`span.${unit.effect.replace(" ", "-")}`, unit.effect)],
  ["Flags and failures", (unit) => [
    unit.flags.map((flag) => make("span.flag", flag)),
    unit.outcomes.map((outcome) => outcome !== "answered" && make("span.flag.failure", outcome)),
  ]],
].filter(Boolean);

function rowView(unit) {
  const row = make("tr.unit", columns.map(([, cell]) => make("td", cell(unit))));
  const button = row.querySelector("button");
  const cell = make("td");
  const detail = make("tr.detail", cell);
  cell.colSpan = columns.length;
  button.ariaExpanded = false;
  row.onclick = async () => {
    button.ariaExpanded = !detail.isConnected;
    if (detail.isConnected) return detail.remove();
    row.after(detail);
    const [chunk, place] = unit.place;
    cell.replaceChildren(traceView((await unpack(`chunk-${chunk}`))[place], unit));
  };
  return row;
}

let first = 0;

function show(from) {
  const chosen = FILTERS.map((name) => [name, $(name).value]).filter(([, value]) => value);
  const search = $("search").value.trim().toLowerCase();
  const kept = units.filter(
    (unit) => chosen.every(([name, value]) => [unit[name]].flat().includes(value)) && unit.item_id.toLowerCase().includes(search),
  );
  const page = kept.slice((first = from), from + PAGE);
  $("units").tBodies[0].replaceChildren(...page.map(rowView));
  const range = kept.length > PAGE ? `, showing ${number(first + 1)} to ${number(first + page.length)}` : "";
  $("count").textContent = `${number(kept.length)} of ${plural(units.length, "unit")}${range}`;
  $("previous").disabled = first === 0;
  $("next").disabled = first + PAGE >= kept.length;
}

for (const name of FILTERS) {
  const values = distinct(units.map((unit) => unit[name])).sort();
  const label = name === "generator" ? generatorName : String;
  $(name).append(new Option("all", ""), ...values.map((value) => new Option(label(value), value)));
}
const pairs = distinct(units.map((unit) => unit.baseline && unit.compared && `${unit.compared} against ${unit.baseline}`));
$("comparisons").textContent = `Click a row to open it.${pairs.length ? ` Effect: ${pairs.join("; ")}.` : ""}`;
$("units").tHead.append(make("tr", columns.map(([title]) => make("th", title))));
$("filters").oninput = () => show(0);
$("previous").onclick = () => show(first - PAGE);
$("next").onclick = () => show(first + PAGE);
show(0);
