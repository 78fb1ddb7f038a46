"""A strict reader of BGV 7.0, written from the format, since none is packaged."""

import struct


class Reader:
    def __init__(self, data):
        self.data, self.at, self.pool = data, 0, {}

    def take(self, layout):
        (value,) = struct.unpack_from(">" + layout, self.data, self.at)
        self.at += struct.calcsize(">" + layout)
        return value

    def text(self):
        return self.take(f"{self.take('i')}s").decode()

    def ref(self):
        kind = self.take("B")
        if kind == 5:
            return None
        key = self.take("H")
        if kind == 0:
            kind = self.take("B")
            self.pool[key] = kind, {1: self.text, 3: self.java_class, 6: self.node_class}[kind]()
        assert self.pool[key][0] == kind
        return self.pool[key][1]

    def java_class(self):
        name = self.text()
        assert self.take("B") == 0, "enums are not read"
        return name

    def node_class(self):
        name, template = self.ref(), self.text()
        inputs = [(self.take("B"), self.ref(), self.ref())[:2] for _ in range(self.take("H"))]
        successors = [(self.take("B"), self.ref()) for _ in range(self.take("H"))]
        return name, template, inputs + successors

    def value(self):
        return {0: self.ref, 1: lambda: self.take("i"), 2: lambda: self.take("q"),
                3: lambda: self.take("d"), 5: lambda: True, 6: lambda: False}[self.take("B")]()

    def properties(self):
        return dict((self.ref(), self.value()) for _ in range(self.take("H")))

    def node(self):
        key = self.take("i")
        name, template, ports = self.ref()
        assert template == "{p#label}" and self.take("B") in (0, 1)
        node = {"class": name, **self.properties()}
        for is_list, port in ports:
            node[port] = ([self.take("i") for _ in range(self.take("H"))] if is_list
                          else self.take("i"))
        return key, node

    def graph(self):
        self.take("i")
        title = self.text()
        assert "%" not in title and self.take("i") == 0
        self.properties()
        nodes = [self.node() for _ in range(self.take("i"))]
        assert self.take("i") == 0 and len(dict(nodes)) == len(nodes)
        return title, dict(nodes)


def read(data):
    """The properties of the file's one group, and its graphs' nodes by title and id."""
    reader = Reader(data)
    assert reader.take("6s") == b"BIGV\7\0" and reader.take("B") == 0
    assert reader.ref() and reader.ref() and reader.ref() is None and reader.take("i") == 0
    properties, graphs = reader.properties(), []
    while (tag := reader.take("B")) == 1:
        graphs.append(reader.graph())
    assert tag == 2 and reader.at == len(data)
    return properties, dict(graphs)
