// Prints, as Rust, the `Offsets` of the CPython whose headers it is compiled with.

#define Py_BUILD_CORE
#include <Python.h>

#include <internal/pycore_frame.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe_structs.h>
#endif

#if PY_MINOR_VERSION >= 13
#define INDENT "        "
#define OFFSET(name, type, member, published) DERIVED(name, 0, published, 0)
#define DERIVED(name, value, published, more)                                                      \
    printf(more ? INDENT #name ": published(%zu)? + %zu,\n" : INDENT #name ": published(%zu)?,\n", \
           offsetof(_Py_DebugOffsets, published), (size_t)(more))
#else
#define INDENT "    "
#define OFFSET(name, type, member, published) FIXED(name, offsetof(type, member))
#define DERIVED(name, value, published, more) FIXED(name, value)
#endif
#define FIXED(name, value) printf(INDENT #name ": %zu,\n", (size_t)(value))

static int kind_bit(void) {
    PyASCIIObject string = {.state.kind = 1};
    unsigned state;
    memcpy(&state, &string.state, sizeof state);
    return __builtin_ctz(state);
}

static void print_members(void) {
    OFFSET(runtime_interpreters, _PyRuntimeState, interpreters.head, runtime_state.interpreters_head);
    OFFSET(interpreter_next, PyInterpreterState, next, interpreter_state.next);
    OFFSET(interpreter_threads, PyInterpreterState, threads.head, interpreter_state.threads_head);
    OFFSET(thread_next, PyThreadState, next, thread_state.next);
    OFFSET(thread_id, PyThreadState, thread_id, thread_state.thread_id);
    OFFSET(thread_frame, PyThreadState, cframe, thread_state.current_frame);
#if PY_MINOR_VERSION >= 13
    FIXED(c_frame_frame, 0);
    FIXED(c_frame_previous, 0);
#else
    FIXED(c_frame_frame, offsetof(_PyCFrame, current_frame));
    FIXED(c_frame_previous, offsetof(_PyCFrame, previous));
#endif

    OFFSET(frame_code, _PyInterpreterFrame, f_code, interpreter_frame.executable);
    OFFSET(frame_previous, _PyInterpreterFrame, previous, interpreter_frame.previous);
    OFFSET(frame_instruction, _PyInterpreterFrame, prev_instr, interpreter_frame.instr_ptr);
#if PY_MINOR_VERSION == 11
    FIXED(frame_mark, offsetof(_PyInterpreterFrame, is_entry));
    FIXED(entry_owner, 0);
#else
    OFFSET(frame_mark, _PyInterpreterFrame, owner, interpreter_frame.owner);
    // The owners after this one are all the interpreter's own.
    FIXED(entry_owner, FRAME_OWNED_BY_FRAME_OBJECT + 1);
#endif

    OFFSET(object_type, PyObject, ob_type, pyobject.ob_type);
    DERIVED(type_basic_size, offsetof(PyTypeObject, tp_basicsize), type_object.tp_name,
            offsetof(PyTypeObject, tp_basicsize) - offsetof(PyTypeObject, tp_name));
    OFFSET(code_name, PyCodeObject, co_qualname, code_object.qualname);
    OFFSET(code_file, PyCodeObject, co_filename, code_object.filename);
    OFFSET(code_lines, PyCodeObject, co_linetable, code_object.linetable);
    OFFSET(code_first_line, PyCodeObject, co_firstlineno, code_object.firstlineno);
    OFFSET(code_instructions, PyCodeObject, co_code_adaptive, code_object.co_code_adaptive);
    OFFSET(bytes_length, PyVarObject, ob_size, bytes_object.ob_size);
    OFFSET(bytes_data, PyBytesObject, ob_sval, bytes_object.ob_sval);
    OFFSET(string_length, PyASCIIObject, length, unicode_object.length);
    OFFSET(string_state, PyASCIIObject, state, unicode_object.state);
    FIXED(string_kind_bit, kind_bit());
    DERIVED(string_ascii_data, sizeof(PyASCIIObject), unicode_object.asciiobject_size, 0);
    DERIVED(string_wide_data, sizeof(PyCompactUnicodeObject), unicode_object.asciiobject_size,
            sizeof(PyCompactUnicodeObject) - sizeof(PyASCIIObject));
    FIXED(padding, 0);
}

int main(void) {
#if PY_MINOR_VERSION >= 13
    printf("pub fn python_3_%d(published: impl Fn(usize) -> Option<u32>) -> Option<Offsets> {\n"
           "    Some(Offsets {\n",
           PY_MINOR_VERSION);
    print_members();
    puts("    })\n}");
#else
    printf("pub const PYTHON_3_%d: Offsets = Offsets {\n", PY_MINOR_VERSION);
    print_members();
    puts("};");
#endif
}
