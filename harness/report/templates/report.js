// What the page shows follows from its address alone, so that a reload, Back and a pasted link all work.

const FACETS = ["state", "cause", "family", "type", "gpu"];
const data = JSON.parse(document.getElementById("data").textContent);
const vocabulary = new Set(data.vocabulary);
const box = document.getElementById("filter");
const failures = [...document.querySelectorAll(".failure")].map((node, index) => ({
  ...data.failures[index],
  node,
  text: [...node.querySelectorAll("summary, .reason, .command code")].map(part => part.textContent).join(" ").toLowerCase(),
}));

function address() {
  return new URLSearchParams(location.hash.slice(1));
}

function matches(failure, chosen, words) {
  return (
    chosen.every(([facet, value]) => failure.facets[facet] === value) &&
    words.every(word => (vocabulary.has(word) ? failure.labels.includes(word) : failure.text.includes(word)))
  );
}

function show({ scroll }) {
  const asked = address();
  const chosen = [...asked].filter(([name]) => FACETS.includes(name));
  const typed = asked.get("q") ?? "";
  const words = typed.toLowerCase().split(/\s+/).filter(Boolean);
  for (const failure of failures) failure.node.hidden = !matches(failure, chosen, words);
  if (box.value !== typed) box.value = typed;
  document.getElementById("shown").textContent = failures.filter(({ node }) => !node.hidden).length;
  document.getElementById("chosen").textContent = chosen.map(([facet, value]) => `${facet}: ${value}`).join(" · ");
  document.getElementById("clear").hidden = !chosen.length && !words.length;

  const linked = document.getElementById(`case-${asked.get("case")}`);
  if (linked) linked.open = true;
  if (scroll && location.hash) (linked ?? document.getElementById("failures")).scrollIntoView();
}

function typedInBox() {
  const asked = address();
  const wasTyping = asked.has("q");
  asked.delete("case");
  asked.set("q", box.value);
  // One step of history for a filter, not one for each key.
  history[wasTyping ? "replaceState" : "pushState"](null, "", `#${asked}`);
  show({ scroll: false });
}

function drawDetails(failure) {
  const body = failure.node.querySelector("div");
  body.append(...failure.maps.map(drawMap));
  if (failure.diff.length) body.append(drawDiff(failure));
  if (failure.stages.length) body.append(drawStages(failure));
  if (failure.accept) {
    const line = element("div", "command", element("code", "", failure.accept), element("button", "copy", "Copy"));
    body.append(element("details", "", element("summary", "dim", "Accept it with a line of --known-failures"), line));
  }
}

async function copy(button) {
  const code = button.previousElementSibling;
  getSelection().selectAllChildren(code);
  // A page served over plain HTTP has no clipboard interface.
  if (navigator.clipboard) await navigator.clipboard.writeText(code.textContent);
  else document.execCommand("copy");
  button.textContent = "Copied";
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

document.addEventListener("click", ({ target }) => {
  if (target.matches(".copy")) copy(target);
});
if (failures.length) {
  for (const failure of failures) failure.node.addEventListener("toggle", () => drawDetails(failure), { once: true });
  box.addEventListener("input", typedInBox);
  addEventListener("hashchange", () => show({ scroll: true }));
  show({ scroll: true });
}
