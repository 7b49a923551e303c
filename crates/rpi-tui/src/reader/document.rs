//! A list of items, read as rows.

use std::collections::HashMap;
use std::rc::Rc;

use crate::text::Line;
use crate::transcript::{Item, Look};

/// How many items' rows are kept. This is more than any window shows.
const CACHED_ITEMS: usize = 256;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub item: usize,
    pub row: usize,
}

#[derive(Default)]
pub struct Document {
    items: Vec<Item>,
    /// The items after these are still changing.
    settled: usize,
    look: Look,
    cache: HashMap<usize, Rc<[Line]>>,
}

impl Document {
    pub fn len(&self) -> usize {
        self.items.len()
    }

    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    pub fn append(&mut self, items: Vec<Item>) {
        self.set_unfinished(items);
        self.settled = self.items.len();
    }

    pub fn set_unfinished(&mut self, items: Vec<Item>) {
        self.items.splice(self.settled.., items);
        self.cache.retain(|index, _| *index < self.settled);
    }

    /// Returns how many more items there are now.
    pub fn replace(&mut self, items: Vec<Item>) -> usize {
        let added = items.len().saturating_sub(std::mem::take(&mut self.settled));
        self.append(items);
        added
    }

    pub fn set_look(&mut self, look: Look) {
        if look != self.look {
            self.look = look;
            self.cache.clear();
        }
    }

    /// An item's rows, which end with a blank one.
    pub fn item_rows(&mut self, index: usize) -> Rc<[Line]> {
        if self.cache.len() > CACHED_ITEMS {
            self.cache.clear();
        }
        let draw = || {
            let lines = self.items[index].lines(&self.look);
            lines.iter().flat_map(|line| line.split(self.look.width)).chain([Line::default()]).collect()
        };
        self.cache.entry(index).or_insert_with(draw).clone()
    }

    /// Up to `count` rows from `top`.
    pub fn rows(&mut self, top: Place, count: usize) -> Vec<(Place, Line)> {
        let mut rows = Vec::new();
        for item in top.item..self.len() {
            let (lines, skipped) = (self.item_rows(item), if item == top.item { top.row } else { 0 });
            let placed = (skipped..lines.len()).take(count - rows.len());
            rows.extend(placed.map(|row| (Place { item, row }, lines[row].clone())));
            if rows.len() == count {
                break;
            }
        }
        rows
    }

    pub fn up(&mut self, mut place: Place, mut rows: usize) -> Place {
        while rows > place.row && place.item > 0 {
            rows -= place.row;
            place = Place { item: place.item - 1, row: self.item_rows(place.item - 1).len() };
        }
        Place { row: place.row.saturating_sub(rows), ..place }
    }

    pub fn down(&mut self, place: Place, rows: usize) -> Place {
        self.rows(place, rows + 1).get(rows).map_or(Place { item: self.len(), row: 0 }, |(place, _)| *place)
    }

    pub fn last_page(&mut self, height: usize) -> Place {
        self.up(Place { item: self.len(), row: 0 }, height)
    }

    pub fn landmarks(&self) -> impl DoubleEndedIterator<Item = Place> {
        self.items.iter().enumerate().filter(|(_, item)| item.is_landmark()).map(|(item, _)| Place { item, row: 0 })
    }

    /// How far along `place` is, as if all items were equally long.
    pub fn percent(&mut self, place: Place) -> usize {
        (100 * place.item + 100 * place.row / self.item_rows(place.item).len()) / self.len()
    }
}
