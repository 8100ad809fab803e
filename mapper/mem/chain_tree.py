"""Keep a read's chains in a B-tree by reference position, as bwa does with `kb_intervalp` and `kb_putp`.

In a tandem repeat several chains start at one position. The tree's shape decides which of them a seed meets
and in what order they come out. So this tree has bwa's shape: a node has up to nine keys, and full nodes are
split on the way down.
"""

from typing import NamedTuple

from kernelkit.language import Array, Record, i32, i64, inline

NODE_KEYS = 9
HALF = NODE_KEYS // 2  # the keys that stay in each part of a split node
NODE_SLOTS = NODE_KEYS + 1
NONE = -1
# Only a root can be less than half full. So a small tree fits on the stack, and any other in its keys' slots.
SMALL_TREE_KEYS, SLOTS_PER_KEY = 16, 3
SMALL_TREE_SLOTS = ((SMALL_TREE_KEYS - 1) // HALF + 1) * NODE_SLOTS


class Slot(Record):
    """One key of a node, with the child after it. A node is NODE_SLOTS slots, numbered by its first.

    The first slot has no key. Its `chain` is the count of keys, and its `child` is the leftmost child.
    """

    position: i64
    chain: i32
    child: i32  # the node that follows this key; NONE in a leaf


class Tree(Record):
    slots: Array[Slot]
    root: i32
    used: i32


class Nearest(NamedTuple):
    """The result of looking up a position."""

    chain: int  # the first met that starts at a position, or else the last that starts before it, or NONE
    leaf: int  # where a new chain would go if that splits no node, else NONE
    slot: int


@inline
def key_count(node: Array[Slot]) -> int:
    return node[0].chain


@inline
def new_node(tree: Tree, keys: int, first_child: int) -> int:
    node = tree.used
    tree.used += NODE_SLOTS
    tree.slots[node].chain, tree.slots[node].child = keys, first_child
    return node


@inline
def plant_tree(tree: Tree, slots: Array[Slot], position: int, chain: int) -> None:
    """Start a tree with one chain. Its root is node 0, and that chain has slot 1."""
    tree.slots, tree.used = slots, 0
    tree.root = new_node(tree, 1, NONE)
    slots[1].position, slots[1].chain, slots[1].child = position, chain, NONE


@inline
def slot_before(node: Array[Slot], position: int) -> int:
    """Return the slot of the first key equal to the position, or else of the last below it, or else 0."""
    slot = 0
    while slot < key_count(node) and node[slot + 1].position <= position:
        slot += 1
        if node[slot].position == position:
            break
    return slot


@inline
def find_nearest(tree: Tree, position: int) -> Nearest:
    """Find the chain that a seed at this position is tested against, and where a new chain would go."""
    chain, at, has_room = NONE, tree.root, True
    while True:
        node = tree.slots + at
        slot = slot_before(node, position)
        has_room &= key_count(node) < NODE_KEYS
        if slot:
            chain = node[slot].chain
            if node[slot].position == position:
                return Nearest(chain, NONE, 0)
        if node[slot].child == NONE:
            return Nearest(chain, at if has_room else NONE, slot)
        at = node[slot].child


@inline
def insert_after(node: Array[Slot], slot: int, position: int, chain: int, child: int) -> None:
    for moved in range(key_count(node), slot, -1):
        node[moved + 1] = node[moved]
    node[slot + 1].position, node[slot + 1].chain, node[slot + 1].child = position, chain, child
    node[0].chain += 1


@inline
def split_child(tree: Tree, parent: Array[Slot], slot: int) -> None:
    """Split the full child after a slot in two, and move its median key up into the parent."""
    full = tree.slots + parent[slot].child
    median = full[HALF + 1]
    sibling = new_node(tree, HALF, median.child)
    for moved in range(1, HALF + 1):
        tree.slots[sibling + moved] = full[HALF + 1 + moved]
    full[0].chain = HALF
    insert_after(parent, slot, median.position, median.chain, sibling)


@inline
def insert_chain(tree: Tree, position: int, chain: int, nearest: Nearest) -> int:
    """Insert a chain, and return the chain that now comes just before it, or NONE."""
    if nearest.leaf != NONE:
        insert_after(tree.slots + nearest.leaf, nearest.slot, position, chain, NONE)
        return nearest.chain
    if key_count(tree.slots + tree.root) == NODE_KEYS:
        tree.root = new_node(tree, 0, tree.root)
        split_child(tree, tree.slots + tree.root, 0)
    previous, node = NONE, tree.slots + tree.root
    while True:
        slot = slot_before(node, position)
        if node[slot].child != NONE and key_count(tree.slots + node[slot].child) == NODE_KEYS:
            split_child(tree, node, slot)
            slot += node[slot + 1].position < position
        if slot:
            previous = node[slot].chain
        if node[slot].child == NONE:
            insert_after(node, slot, position, chain, NONE)
            return previous
        node = tree.slots + node[slot].child
