
// The viewer, whose data viewer.py makes. Features are numbered from 1, and 0 means none.
const ABSENT = -128;
const PLANE_PIXELS = 400;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const PAGES = { PageUp: 1, PageDown: -1 };

async function unpack(packed) {
  const bytes = Uint8Array.from(atob(packed.data), (letter) => letter.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  packed.data = new window[`${packed.kind}Array`](await new Response(stream).arrayBuffer());
}

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

function voxelAt({ to, shape, data }, point, outside) {
  let index = 0;
  for (let axis = 0; axis < 3; axis++) {
    const row = to[axis];
    const place = Math.round(row[0] * point[0] + row[1] * point[1] + row[2] * point[2] + row[3]);
    if (place < 0 || place >= shape[axis]) return outside;
    index = index * shape[axis] + place;
  }
  return data[index];
}

// The centre of one of a feature's voxels, in millimetres.
function pointOf({ to, shape, data }, feature) {
  const [first, last] = [data.indexOf(feature), data.lastIndexOf(feature)];
  if (first < 0) return null;
  const index = data.indexOf(feature, (first + last) >> 1);
  const voxel = [index / shape[1] / shape[2], (index / shape[2]) % shape[1], index % shape[2]];
  const columns = [0, 1, 2, 3].flatMap((n) => [...to.map((row) => row[n]), +(n === 3)]);
  const inverse = new DOMMatrix(columns).inverse();
  const { x, y, z } = inverse.transformPoint(new DOMPoint(...voxel.map(Math.floor)));
  return [x, y, z];
}

// A pane has a size in pixels, a feature and a shade at each, and a cursor that can be moved.
function plane(data, state, across, up, name, sides) {
  const [low, high] = data.bounds;
  const mm = Math.max(...high.map((end, axis) => end - low[axis])) / PLANE_PIXELS;
  const voxel = (axis) => 1 / Math.hypot(...data.volume.to.map((row) => row[axis]));
  const moveTo = (point) => {
    state.point = point.map((value, axis) => clamp(value, low[axis], high[axis]));
    state.feature = voxelAt(data.volume, state.point, 0);
    state.inVolume = true;
  };
  const pointAt = (column, row) => {
    const point = [...state.point];
    point[across] = low[across] + (column + 0.5) * mm;
    point[up] = high[up] - (row + 0.5) * mm;
    return point;
  };
  return {
    name,
    sides,
    size: [across, up].map((axis) => Math.round((high[axis] - low[axis]) / mm)),
    look(column, row) {
      const point = pointAt(column, row);
      const feature = voxelAt(data.volume, point, 0);
      const plain = feature ? data.silhouette : 255;
      return [feature, data.template ? voxelAt(data.template, point, 255) : plain];
    },
    cursor: () => [(state.point[across] - low[across]) / mm, (high[up] - state.point[up]) / mm],
    point: (column, row) => moveTo(pointAt(column, row)),
    step(right, down, through) {
      const steps = (axis) => (axis === across ? right : axis === up ? -down : through);
      moveTo(state.point.map((value, axis) => value + steps(axis) * voxel(axis)));
    },
  };
}

function sheet({ numbers, shade, cortex }, state) {
  const [height, width] = numbers.shape;
  const zoom = cortex ? 1 : Math.max(Math.floor((2 * PLANE_PIXELS) / width), 1);
  const indexAt = (column, row) => Math.floor(row / zoom) * width + Math.floor(column / zoom);
  const centre = () => [state.pixel % width, Math.floor(state.pixel / width)];
  return {
    name: cortex ? "Cortex" : "Features",
    sides: cortex ? "LR" : "",
    size: [width * zoom, height * zoom],
    look: (column, row) => [numbers, shade].map(({ data }) => data[indexAt(column, row)]),
    cursor: () => (state.pixel < 0 ? null : centre().map((place) => (place + 0.5) * zoom)),
    point(column, row) {
      state.pixel = indexAt(clamp(column, 0, width * zoom - 1), clamp(row, 0, height * zoom - 1));
      state.feature = numbers.data[state.pixel];
      state.inVolume = false;
    },
    step(right, down) {
      const [[column, row], stride] = [this.cursor() ?? [0, 0], cortex ? 4 : zoom];
      this.point(column + right * stride, row + down * stride);
    },
  };
}

function paint(pane, colours) {
  const [width, height] = pane.size;
  const pen = pane.canvas.getContext("2d");
  const image = pen.createImageData(width, height);
  const bytes = image.data.fill(255);
  for (let row = 0, at = 0; row < height; row++) {
    for (let column = 0; column < width; column++, at += 4) {
      const [feature, shade] = pane.look(column, row);
      for (let c = 0; c < 3; c++) bytes[at + c] = (colours[3 * feature + c] * shade) / 255;
    }
  }
  pen.putImageData(image, 0, 0);
  const cursor = pane.cursor();
  pen.fillStyle = "#1c273399";
  if (cursor) {
    pen.fillRect(Math.floor(cursor[0]), 0, 1, height);
    pen.fillRect(0, Math.floor(cursor[1]), width, 1);
  }
  pen.font = "bold 15px sans-serif";
  pen.strokeStyle = "white";
  pen.lineWidth = 3;
  [...pane.sides].forEach((side, end) => {
    for (const draw of [pen.strokeText, pen.fillText]) draw.call(pen, side, end ? width - 16 : 5, 18);
  });
}

function addCanvas(pane, parent, redraw) {
  const canvas = (pane.canvas = parent.appendChild(document.createElement("canvas")));
  [canvas.width, canvas.height] = pane.size;
  Object.assign(canvas, { tabIndex: 0, role: "application", ariaLabel: pane.name });
  canvas.style.flex = `${pane.size[0]} 1 ${pane.size[0] * 0.5}px`;
  canvas.style.maxWidth = `${pane.size[0]}px`;
  canvas.onpointerdown = canvas.onpointermove = (event) => {
    if (event.buttons !== 1) return;
    const zoom = canvas.width / canvas.clientWidth;
    pane.point(event.offsetX * zoom, event.offsetY * zoom);
    redraw();
  };
  canvas.onkeydown = (event) => {
    if (!(event.key in ARROWS || event.key in PAGES)) return;
    event.preventDefault();
    pane.step(...(ARROWS[event.key] ?? [0, 0]), PAGES[event.key] ?? 0);
    redraw();
  };
}

async function startViewer(root) {
  const data = JSON.parse(root.querySelector("script").textContent);
  const { values, passed, volume, template } = data;
  const arrays = [values, passed, volume, template, data.sheet?.numbers, data.sheet?.shade];
  await Promise.all(arrays.filter(Boolean).map(unpack));
  const control = (name) => root.querySelector(`[name=${name}]`);
  const count = values.shape[1];
  const mapOf = (packed) => packed.data.subarray(control("component").value * count);
  const state = { feature: 0, pixel: -1, inVolume: false };
  const panes = data.sheet ? [sheet(data.sheet, state)] : [];
  if (volume) {
    state.point = data.bounds[0].map((low, axis) => (low + data.bounds[1][axis]) / 2);
    panes.push(plane(data, state, 1, 2, "Sagittal slice", "PA"));
    panes.push(plane(data, state, 0, 2, "Coronal slice", "LR"));
    panes.push(plane(data, state, 0, 1, "Axial slice", "LR"));
  }

  function describe(map, step) {
    const { feature, point, inVolume } = state;
    const millimetres = (value, axis) => `${"xyz"[axis]} = ${+value.toFixed(1) + 0}`;
    const parts = inVolume ? [`${point.map(millimetres).join(", ")} mm`] : [];
    if (feature && (data.names || !inVolume)) {
      parts.push(data.names?.[feature - 1] ?? `feature ${feature - 1}`);
    }
    if (!feature || map[feature - 1] === ABSENT) return [...parts, "no data"];
    parts.push(`value ${(map[feature - 1] * step).toPrecision(2)}`);
    if (passed) parts.push(mapOf(passed)[feature - 1] ? "significant" : "not significant");
    return parts;
  }

  function redraw() {
    const [map, step] = [mapOf(values), data.steps[control("component").value]];
    const cut = (control("threshold").value / 100) * data.limit;
    const allowed = control("significant").checked && mapOf(passed);
    const colours = new Uint8Array(3 * (count + 1)).fill(255);
    for (let n = 0; n < count; n++) {
      const value = map[n] * step;
      if (map[n] === ABSENT || Math.abs(value) < cut || (allowed && !allowed[n])) continue;
      const row = 3 * Math.round(127 * (1 + clamp(value / data.limit, -1, 1)));
      for (let c = 0; c < 3; c++) colours[3 * (n + 1) + c] = data.colours[row + c];
    }
    for (const pane of panes) paint(pane, colours);
    control("cut").value = +cut.toPrecision(2);
    control("place").value = describe(map, step).join(" · ");
  }

  // Not every vertex is in view, so the peak is the largest value that is.
  function goToPeak() {
    const map = mapOf(values);
    const size = (n) => (n && map[n - 1] !== ABSENT ? Math.abs(map[n - 1]) : -1);
    const shown = [volume, data.sheet?.numbers].filter(Boolean).map((packed) => packed.data);
    const larger = (a, b) => (size(b) > size(a) ? b : a);
    state.feature = shown.map((numbers) => numbers.reduce(larger)).reduce(larger);
    state.pixel = data.sheet?.numbers.data.indexOf(state.feature) ?? -1;
    const point = volume && pointOf(volume, state.feature);
    Object.assign(state, { inVolume: Boolean(point), point: point ?? state.point });
    redraw();
  }

  for (const pane of panes) addCanvas(pane, root.querySelector(".panes"), redraw);
  root.oninput = redraw;
  control("peak").onclick = goToPeak;
  for (const link of document.querySelectorAll("a[data-component]")) {
    link.onclick = () => {
      control("component").value = link.dataset.component;
      goToPeak();
    };
  }
  goToPeak();
}

for (const root of document.querySelectorAll("#viewer")) startViewer(root);
