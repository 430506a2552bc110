//! Folding any number of members into few enough rows to see.

use std::ops::Range;

use super::key::Reference;
use super::{Cell, HeatMap};

/// More rows than this are too thin to tell apart on paper.
const MOST_BLOCKS: usize = 75;

pub(super) struct Grid {
    /// The members of each row, and of each column.
    pub blocks: Vec<Range<usize>>,
    /// The blocks of each group.
    pub groups: Vec<Range<usize>>,
    cells: Vec<Option<Cell>>,
}

impl Grid {
    pub(super) fn of(map: &HeatMap, reference: &Reference) -> Self {
        let mut grid = Self::empty(map);
        let block_of: Vec<usize> = grid
            .blocks
            .iter()
            .enumerate()
            .flat_map(|(index, block)| block.clone().map(move |_| index))
            .collect();
        for &(row, column, cell) in &map.cells {
            let (Some(row), Some(column)) = (block_of.get(row), block_of.get(column)) else { continue };
            reference.keep_worse(&mut grid.cells[row * grid.blocks.len() + column], cell);
        }
        grid
    }

    fn empty(map: &HeatMap) -> Self {
        let mut sizes: Vec<usize> = map.members.chunk_by(|a, b| a.group == b.group).map(<[_]>::len).collect();
        if sizes.len() > MOST_BLOCKS {
            sizes = vec![map.members.len()];
        }
        let fits =
            |width: &usize| sizes.iter().map(|size| size.div_ceil(*width)).sum::<usize>() <= MOST_BLOCKS;
        let width = (1..=map.members.len()).find(fits).unwrap_or(1);
        let (mut blocks, mut groups, mut start) = (Vec::new(), Vec::new(), 0);
        for size in sizes {
            let count = size.div_ceil(width);
            groups.push(blocks.len()..blocks.len() + count);
            blocks.extend(
                (0..count).map(|index| start + size * index / count..start + size * (index + 1) / count),
            );
            start += size;
        }
        Self { cells: vec![None; blocks.len() * blocks.len()], blocks, groups }
    }

    pub(super) fn rows(&self) -> impl Iterator<Item = &[Option<Cell>]> {
        self.cells.chunks(self.blocks.len().max(1))
    }

    pub(super) fn members_per_block(&self) -> usize {
        self.blocks.iter().map(Range::len).max().unwrap_or(1)
    }
}
