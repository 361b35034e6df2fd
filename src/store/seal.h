/* The header and the checkpoint slots as bytes. Each starts with its size and a CRC-32, so that one that was torn or
 * damaged is never believed. */
#pragma once

#include "store/layout.h"

GBytes *header_encode(const RunHeader *header, Extents extents);

/* Returns false if the `room` bytes at `address` hold no whole header. */
bool header_read(const File *file, uint64_t address, uint64_t room, RunHeader *header, Extents *extents);

/* What a slot needs besides the state and the record's text. */
uint64_t slot_overhead(int chains);

/* Slots alternate, and the one with the higher sequence number is the newer. */
GBytes *slot_encode(const Checkpoint *checkpoint, int chains, uint64_t sequence);

/* Reads the newest whole slot, if there is one. */
bool slot_read_newest(const Layout *layout, const File *file, Checkpoint *checkpoint);
