// A layered layout, left to right: turn back the edges that close cycles, put each node in a column
// after its predecessors, route long edges through waypoints, and sort columns by neighbours.

const NODE_HEIGHT = 30;
const WAYPOINT_HEIGHT = 2;
const NODE_GAP = 7;
const COLUMN_GAP = 60;
const GRAPH_MARGIN = 28;

// Depth first. In the reverse of the order of finishing, only edges that close a cycle point back.
function forwardOrder(nodes, edges) {
  const finished = [];
  const seen = new Set();
  const visit = (node) => {
    if (seen.has(node)) return;
    seen.add(node);
    for (const edge of edges) if (edge.from === node) visit(edge.to);
    finished.unshift(node);
  };
  nodes.forEach(visit);
  return finished;
}

// Gives each edge its route: its nodes and waypoints from left to right.
function assignColumns(nodes, edges) {
  const order = forwardOrder(nodes, edges);
  for (const edge of edges) {
    edge.backward = order.indexOf(edge.from) > order.indexOf(edge.to);
    edge.route = edge.backward ? [edge.to, edge.from] : [edge.from, edge.to];
  }
  const columnsAt = (node, end) =>
    edges.filter(({ route }) => route[end] === node).map(({ route }) => route[1 - end].column);
  for (const node of order) node.column = Math.max(-1, ...columnsAt(node, 1)) + 1;
  // A node with more edges out than in is better off next to its successors.
  for (const node of [...order].reverse())
    if (columnsAt(node, 0).length > columnsAt(node, 1).length)
      node.column = Math.min(...columnsAt(node, 0)) - 1;

  const columns = [];
  const place = (node) => {
    (columns[node.column] ??= []).push(Object.assign(node, { left: [], right: [] }));
    return node;
  };
  nodes.forEach(place);
  for (const edge of edges) {
    const [first, last] = edge.route;
    edge.route = [first];
    for (let column = first.column + 1; column <= last.column; column++) {
      const next =
        column === last.column ? last : place({ column, width: 0, height: WAYPOINT_HEIGHT });
      edge.route.at(-1).right.push({ edge, node: next });
      next.left.push({ edge, node: edge.route.at(-1) });
      edge.route.push(next);
    }
  }
  return columns.filter(Boolean);
}

// Moves a column's nodes as near to their wished heights as they can be without overlapping.
function stackColumn(column) {
  const runs = [];
  column.sort((a, b) => a.wish - b.wish);
  for (const node of column) {
    const size = node.height + NODE_GAP;
    let run = { nodes: [node], size, top: node.wish - size / 2 };
    while (runs.length && runs.at(-1).top + runs.at(-1).size > run.top) {
      const above = runs.pop();
      const nodes = [...above.nodes, ...run.nodes];
      const top =
        (above.top * above.nodes.length + (run.top - above.size) * run.nodes.length) / nodes.length;
      run = { nodes, top, size: above.size + run.size };
    }
    runs.push(run);
  }
  for (let { nodes, top } of runs) {
    for (const node of nodes) {
      node.y = top + (node.height + NODE_GAP) / 2;
      top += node.height + NODE_GAP;
    }
  }
}

function arrangeColumns(columns) {
  const sweep = (ordered, neighbours) => {
    for (const column of ordered) {
      for (const node of column) {
        const links = neighbours(node);
        node.wish = links.length ? sum(links, (link) => link.node.y) / links.length : (node.y ?? 0);
      }
      stackColumn(column);
    }
  };
  for (let round = 0; round < 4; round++) {
    sweep(columns, (node) => node.left);
    sweep([...columns].reverse(), (node) => node.right);
  }
  sweep(columns, (node) => [...node.left, ...node.right]);
}

// Edges share out a node's side, so that the two directions between two locks stay apart.
function portOf(node, side, edge) {
  const links = [...node[side]].sort((a, b) => a.node.y - b.node.y);
  const place = (links.findIndex((link) => link.edge === edge) + 0.5) / links.length - 0.5;
  const width = node.width || node.columnWidth;
  return {
    x: node.x + (side === "left" ? -width : width) / 2,
    y: node.y + place * (node.height - 2),
  };
}

// Nodes have a width; they get x and y. Edges between different nodes get their points, in pairs.
function layOutGraph(nodes, allEdges) {
  const edges = allEdges.filter(({ from, to }) => from !== to);
  for (const node of nodes) node.height = NODE_HEIGHT;
  const columns = assignColumns(nodes, edges);
  arrangeColumns(columns);

  const everything = columns.flat();
  const top = Math.min(...everything.map(({ y }) => y)) - NODE_HEIGHT / 2 - GRAPH_MARGIN;
  let left = GRAPH_MARGIN;
  for (const column of columns) {
    const columnWidth = Math.max(...column.map(({ width }) => width));
    for (const node of column)
      Object.assign(node, { x: left + columnWidth / 2, y: node.y - top, columnWidth });
    left += columnWidth + COLUMN_GAP;
  }
  for (const edge of edges) {
    edge.points = edge.route.slice(1).flatMap((node, i) => {
      const previous = edge.route[i];
      const [from, to] = [portOf(previous, "right", edge), portOf(node, "left", edge)];
      // Curves keep to the gaps between columns, where there is no node to cross.
      const gap = [previous.x + previous.columnWidth / 2, node.x - node.columnWidth / 2];
      return [from, { x: gap[0], y: from.y }, { x: gap[1], y: to.y }, to];
    });
    if (edge.backward) edge.points.reverse();
  }
  const bottom = Math.max(...everything.map(({ y }) => y));
  return {
    width: left - COLUMN_GAP + GRAPH_MARGIN,
    height: bottom + NODE_HEIGHT / 2 + GRAPH_MARGIN,
  };
}
