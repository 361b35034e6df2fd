/* Vectors of a fixed width, so that the order of a sum does not depend on an array's alignment. */
#pragma once

enum { LANES = 8 };
typedef double Lanes __attribute__((vector_size(LANES * sizeof(double)), aligned(sizeof(double)), may_alias));

#define LANES_AT(pointer) (*(const Lanes *)(pointer))
#define LANES_TOTAL(v) ((((v)[0] + (v)[4]) + ((v)[2] + (v)[6])) + (((v)[1] + (v)[5]) + ((v)[3] + (v)[7])))
