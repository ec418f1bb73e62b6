// Describes a kernel as Metal does, and withholds what Metal withholds: the sizes of members,
// whether a vector is packed, and whether a parameter is a reference.
#include <stdio.h>

#include "double.h"

enum { NONE, STRUCT, ARRAY };

// Serves as a member, an array type and a binding, each of which describes one type.
typedef struct {
    struct object base;
    id name;
    uint64_t data_type;
    id details;
    uint64_t offset, length, stride;
    uint64_t kind, index, access, size, alignment;
    BOOL used;
} node;

static struct {
    char name[64];
    long kind, index, used;
} extra;

GETTER(id, node_name, node, self->name)
GETTER(uint64_t, node_data_type, node, self->data_type)
GETTER(id, node_struct, node, self->data_type == STRUCT ? self->details : NULL)
GETTER(id, node_array, node, self->data_type == ARRAY ? self->details : NULL)
GETTER(id, node_details, node, self->details)
GETTER(uint64_t, node_offset, node, self->offset)
GETTER(uint64_t, node_length, node, self->length)
GETTER(uint64_t, node_stride, node, self->stride)
GETTER(uint64_t, node_kind, node, self->kind)
GETTER(uint64_t, node_index, node, self->index)
GETTER(uint64_t, node_access, node, self->access)
GETTER(uint64_t, node_size, node, self->size)
GETTER(uint64_t, node_alignment, node, self->alignment)
GETTER(BOOL, node_used, node, self->used)

static CLASS(MTLPointerType, node, METHODS(ON("elementArrayType", node_array)));

METHOD(id, node_pointer, node) {
    node *pointer = autorelease(make(&MTLPointerType));
    pointer->data_type = self->data_type;
    pointer->details = self->details;
    return &pointer->base;
}

#define BINDING_METHODS                                                                            \
    ON("name", node_name), ON("type", node_kind), ON("index", node_index),                         \
        ON("access", node_access), ON("isUsed", node_used)

static CLASS(MTLBinding, node, METHODS(BINDING_METHODS));
static CLASS(MTLBufferBinding, node,
             METHODS(BINDING_METHODS, ON("bufferAlignment", node_alignment),
                     ON("bufferDataSize", node_size), ON("bufferDataType", node_data_type),
                     ON("bufferStructType", node_struct), ON("bufferPointerType", node_pointer)));
static CLASS(MTLStructType, node, METHODS(ON("members", node_details)));
static CLASS(MTLStructMember, node,
             METHODS(ON("name", node_name), ON("offset", node_offset),
                     ON("dataType", node_data_type), ON("structType", node_struct),
                     ON("arrayType", node_array)));
static CLASS(MTLArrayType, node,
             METHODS(ON("arrayLength", node_length), ON("stride", node_stride),
                     ON("elementType", node_data_type), ON("elementStructType", node_struct),
                     ON("elementArrayType", node_array)));
static CLASS(MTLComputePipelineReflection, node, METHODS(SINCE(13, "bindings", node_details)));

uint64_t data_type_of(mc_scalar scalar, size_t width) {
    static const uint64_t SCALARS[MC_SCALAR_COUNT] = {
        [MC_FLOAT32] = 3, [MC_FLOAT16] = 16, [MC_INT32] = 29,  [MC_UINT32] = 33,
        [MC_INT16] = 37,  [MC_UINT16] = 41,  [MC_INT8] = 45,   [MC_UINT8] = 49,
        [MC_BOOL] = 53,   [MC_INT64] = 81,   [MC_UINT64] = 85, [MC_BFLOAT16] = 121};
    return SCALARS[scalar] + width - 1;
}

static bool looks_like_matrix(const mc_type *array) {
    const mc_type *column = array->element;
    return column->kind == MC_TYPE_VECTOR && column->alignment == column->size &&
           (column->scalar == MC_FLOAT32 || column->scalar == MC_FLOAT16) && array->count >= 2 &&
           array->count <= 4;
}

static void describe(node *target, const mc_type *type);

static void describe_struct(node *target, const mc_field *fields, size_t count) {
    node *details = adopt(target, make(&MTLStructType));
    details->details = adopt(details, new_array());
    for (size_t i = 0; i < count; i++) {
        node *member = adopt(details->details, make(&MTLStructMember));
        member->name = adopt(member, new_string(fields[i].name));
        member->offset = fields[i].offset;
        describe(member, fields[i].type);
    }
    target->data_type = STRUCT;
    target->details = &details->base;
}

static void describe(node *target, const mc_type *type) {
    if (type->kind == MC_TYPE_SCALAR || type->kind == MC_TYPE_VECTOR) {
        target->data_type =
            data_type_of(type->scalar, type->kind == MC_TYPE_VECTOR ? type->count : 1);
    } else if (type->kind == MC_TYPE_STRUCT) {
        describe_struct(target, type->fields, type->count);
    } else if (type->kind == MC_TYPE_ARRAY && looks_like_matrix(type)) {
        target->data_type = (type->element->scalar == MC_FLOAT32 ? 7 : 20) + 3 * (type->count - 2) +
                            (type->element->count - 2);
    } else if (type->kind == MC_TYPE_ARRAY) {
        node *details = adopt(target, make(&MTLArrayType));
        details->length = type->count;
        details->stride = type->element->size;
        describe(details, type->element);
        target->data_type = ARRAY;
        target->details = &details->base;
    }
}

static node *add_binding(id list, const char *name, uint64_t kind, uint64_t index) {
    node *binding = adopt(list, make(kind == 0 ? &MTLBufferBinding : &MTLBinding));
    binding->name = adopt(binding, new_string(name));
    binding->kind = kind;
    binding->index = index;
    binding->used = true;
    return binding;
}

id new_reflection(const pipeline *state, bool with_types) {
    const mc_signature *signature = &state->kernel->signature;
    node *self = make(&MTLComputePipelineReflection);
    self->details = adopt(self, new_array());
    for (size_t i = signature->parameter_count; i-- > 0;) { // no order is promised
        const mc_parameter *parameter = &signature->parameters[i];
        node *binding = add_binding(self->details, parameter->name, 0, parameter->index);
        binding->access = parameter->writable;
        binding->used = state->used[i];
        binding->size = parameter->type->size;
        binding->alignment = parameter->type->alignment;
        if (state->atomic[i]) {
            describe_struct(binding, &(mc_field){"__s", 0, parameter->type}, 1);
        } else {
            describe(binding, parameter->type);
        }
        binding->details = with_types ? binding->details : NULL;
    }
    for (uint64_t i = 0; i < MC_MAX_BUFFERS; i++) {
        if (signature->threadgroup_slots >> i & 1) {
            add_binding(self->details, "shared", 1, i);
        }
    }
    if (extra.name[0]) {
        add_binding(self->details, extra.name, (uint64_t)extra.kind, (uint64_t)extra.index)->used =
            extra.used;
        extra.name[0] = '\0';
    }
    return &self->base;
}

// The next reflection also lists this binding, of a kind that the CPU lowering has no word for.
EXPORT void mc_double_add_binding(const char *name, long kind, long index, long used) {
    (void)snprintf(extra.name, sizeof extra.name, "%s", name);
    extra.kind = kind;
    extra.index = index;
    extra.used = used;
}
