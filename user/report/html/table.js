// A sortable table whose rows may open. A column has a title, a cell(row), and perhaps a key(row)
// to sort by; a numeric one is right-aligned and sorts largest first.

class Table {
  static PAGE = 12;

  constructor({ columns, rows, detail, sortedBy, opened = [] }) {
    Object.assign(this, { columns, rows, detail, limit: Table.PAGE, matches: () => true });
    this.sorted = columns.find((column) => column.title === sortedBy);
    this.descending = true;
    this.opened = new Set(opened);
    this.headers = columns.map((column) => this.header(column));
    this.body = html("tbody");
    this.more = html("button.more", { onclick: () => this.showMore() });
    this.element = html(
      "div",
      html("div.card.scroller", html("table", html("thead", html("tr", this.headers)), this.body)),
      this.more,
    );
    this.render();
  }

  header(column) {
    const sort = () => {
      this.descending = this.sorted === column ? !this.descending : Boolean(column.numeric);
      this.sorted = column;
      this.render();
    };
    const title = column.key ? html("button.plain", { onclick: sort }, column.title) : column.title;
    return html(column.numeric ? "th.number" : "th", { scope: "col", title: column.help }, title);
  }

  filter(matches) {
    this.matches = matches;
    this.render();
  }

  showMore() {
    this.limit += 200;
    this.render();
  }

  row(row) {
    const cells = this.columns.map((column) =>
      html(column.numeric ? "td.number" : "td", column.cell(row)),
    );
    if (!this.detail) return html("tr", cells);

    const button = html("button.plain", [...cells[0].childNodes]);
    const opened = html("tr.opened");
    const show = () => {
      button.setAttribute("aria-expanded", this.opened.has(row));
      opened.hidden = !this.opened.has(row);
      setChildren(
        opened,
        !opened.hidden && html("td", { colspan: cells.length }, this.detail(row)),
      );
    };
    const toggle = () => {
      if (!this.opened.delete(row)) this.opened.add(row);
      show();
    };
    cells[0].append(button);
    show();
    return [html("tr.opens", { onclick: toggle }, cells), opened];
  }

  render() {
    const { key } = this.sorted;
    const sign = this.descending ? -1 : 1;
    const rows = this.rows.filter(this.matches);
    rows.sort((a, b) => sign * ((key(a) > key(b)) - (key(a) < key(b))));

    this.headers.forEach((header, i) => {
      if (this.columns[i] !== this.sorted) header.removeAttribute("aria-sort");
      else header.setAttribute("aria-sort", this.descending ? "descending" : "ascending");
    });
    setChildren(
      this.body,
      rows.slice(0, this.limit).map((row) => this.row(row)),
    );
    this.more.hidden = rows.length <= this.limit;
    this.more.textContent = `Show more (${count(rows.length - this.limit)} left)`;
  }
}

// A numeric column. Zero is a dash, so that the figures stand out.
function numberColumn(title, key, format, help) {
  const cell = (row) => (key(row) ? format(key(row)) : html("span.faint", "–"));
  return { title, key, cell, help, numeric: true };
}
