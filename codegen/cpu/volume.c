/* A convolution over three axes is one over the last two, whose images are the result's planes and whose
 * channels are those of all the planes in a window. That lets it use Winograd's algorithm. */
#include "codegen/cpu/kernels.h"

enum { VOLUME_RANK = 5 };

Node *as_planar_conv(const Node *node, const Cpu *cpu)
{
    Field result = node->fields.at[RESULT], x = node->fields.at[LEFT], w = node->fields.at[RIGHT];
    if (result.shape.rank != VOLUME_RANK || node->attributes.groups != 1 || static_count(w.shape) < 1 ||
        w.shape.at[3]->low % leader_of(cpu)->lanes)
        return NULL;
    Node *planar = node_copy(node);
    for (int axis = 0; axis < VOLUME_RANK - 2; axis++) {
        planar->attributes.strides[axis] = node->attributes.strides[axis + 1];
        planar->attributes.dilations[axis] = node->attributes.dilations[axis + 1];
    }
    Shape planes = shape_range(result.shape, 0, 2), layers = TUPLE(w.shape.at[0], w.shape.at[3]);

    Shape shape = shape_with(shape_remove(result.shape, 0), 0, element_count(planes));
    Index at = index_over(shape), plane = unflatten(at.at[0], planes);
    planar->fields.at[RESULT] = (Field){shape, field_at(result, shape_join(plane, shape_remove(at, 0)))};

    shape = TUPLE(shape.at[0], x.shape.at[2], x.shape.at[3], element_count(layers));
    at = index_over(shape);
    Index layer = unflatten(at.at[3], layers);
    Expr *source = ex_add(ex_times(plane.at[1], node->attributes.strides[0]),
                          ex_times(layer.at[0], node->attributes.dilations[0]));
    planar->fields.at[LEFT] =
        (Field){shape, field_at(x, TUPLE(plane.at[0], source, at.at[1], at.at[2], layer.at[1]))};

    shape = TUPLE(w.shape.at[1], w.shape.at[2], element_count(layers), w.shape.at[4]);
    at = index_over(shape);
    layer = unflatten(at.at[2], layers);
    planar->fields.at[RIGHT] =
        (Field){shape, field_at(w, TUPLE(layer.at[0], at.at[0], at.at[1], layer.at[1], at.at[3]))};
    return planar;
}
