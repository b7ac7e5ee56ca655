#include "capi/interpreter.h"

#include <dlfcn.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <filesystem>
#include <sstream>

namespace headrace::capi {

Python py;

namespace {

namespace fs = std::filesystem;

const std::string kVersion =
    std::to_string(PY_MAJOR_VERSION) + "." + std::to_string(PY_MINOR_VERSION);

// Prints the interpreter's path, then the places where its shared library may be.
constexpr char kQuestion[] = R"(
import sys, sysconfig
get = sysconfig.get_config_var
print(sys.executable)
stem = "libpython" + get("LDVERSION")
names = [get("INSTSONAME"), stem + ".so.1.0", stem + ".dylib"]
for folder in (sys.base_prefix + "/lib/", get("LIBDIR") + "/", ""):
    for name in names:
        print(folder + name)
)";

// The folder that holds the package: this library is headrace/_capi/lib/libtensorflow.so.
fs::path package_parent() {
  Dl_info info;
  dladdr(&py, &info);
  std::error_code ignored;
  fs::path library = fs::canonical(info.dli_fname, ignored);
  return library.parent_path().parent_path().parent_path().parent_path();
}

// Resolved at load, because a relative path changes its meaning with the working directory.
const fs::path kPackageParent = package_parent();

std::string find_executable() {
  // An installed package is in PREFIX/lib/pythonX.Y/site-packages.
  fs::path programs = kPackageParent.parent_path().parent_path().parent_path() / "bin";
  std::string name = "python" + kVersion;
  for (const fs::path& path : {fs::path(HEADRACE_CHECKOUT_PYTHON), programs / name}) {
    if (access(path.c_str(), X_OK) == 0) return path;
  }
  return name;
}

std::string shell_word(const std::string& text) {
  std::string word = "'";
  for (char c : text) word += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return word + "'";
}

// Loads the shared library of a Python, and makes `executable` absolute.
bool load_library(std::string& executable) {
  std::string command = shell_word(executable) + " -I -S -c " + shell_word(kQuestion), answer;
  FILE* pipe = popen(command.c_str(), "r");
  if (!pipe) return false;
  for (int c; (c = std::fgetc(pipe)) != EOF;) answer += static_cast<char>(c);
  pclose(pipe);
  std::istringstream lines(answer);
  std::getline(lines, executable);
  for (std::string path; std::getline(lines, path);) {
    // Extension modules such as NumPy's look for Python's symbols among the global ones.
    if (dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL)) return true;
  }
  return false;
}

// The host keeps its locale, signal handlers and streams. Python is never finalised.
std::string initialize(const std::string& executable) {
  PyPreConfig early;
  py.PyPreConfig_InitPythonConfig(&early);
  early.configure_locale = early.use_environment = 0;
  early.utf8_mode = 1;
  // LeakSanitizer does not search Python's arenas, and would report all that they point to.
  if (dlsym(RTLD_DEFAULT, "__lsan_do_leak_check")) early.allocator = PYMEM_ALLOCATOR_MALLOC;
  PyStatus status = py.Py_PreInitialize(&early);
  if (!py.PyStatus_Exception(status)) {
    PyConfig config;
    py.PyConfig_InitPythonConfig(&config);
    config.install_signal_handlers = config.configure_c_stdio = config.buffered_stdio = 0;
    config.parse_argv = config.use_environment = 0;
    status = py.PyConfig_SetBytesString(&config, &config.program_name, executable.c_str());
    if (!py.PyStatus_Exception(status)) status = py.Py_InitializeFromConfig(&config);
    py.PyConfig_Clear(&config);
  }
  if (py.PyStatus_Exception(status)) {
    return executable + " did not start: " + (status.err_msg ? status.err_msg : "it exited");
  }
  py.PyEval_SaveThread();
  return "";
}

std::string start() {
  std::string executable = find_executable();
  if (!dlsym(RTLD_DEFAULT, "Py_IsInitialized") && !load_library(executable)) {
    return "libtensorflow needs the Python that headrace is installed in (" + find_executable() +
           ") and its shared library, libpython" + kVersion + ". One of them is missing.";
  }
#define HEADRACE_LOAD(name)                                                  \
  py.name = reinterpret_cast<decltype(py.name)>(dlsym(RTLD_DEFAULT, #name)); \
  if (!py.name) return "The Python in this process lacks " #name ".";
  HEADRACE_PYTHON_FUNCTIONS(HEADRACE_LOAD)
#undef HEADRACE_LOAD
  if (std::string(py.Py_GetVersion()).rfind(kVersion + ".", 0) != 0) {
    return "libtensorflow needs Python " + kVersion + ", not " + py.Py_GetVersion();
  }
  py.none = static_cast<PyObject*>(dlsym(RTLD_DEFAULT, "_Py_NoneStruct"));
  return py.Py_IsInitialized() ? "" : initialize(executable);
}

}  // namespace

const std::string& start_python() {
  static const std::string* failure = new std::string(start());  // It outlives static objects.
  return *failure;
}

PyObject* api_module() {
  static PyObject* module = nullptr;
  if (!module && !(module = py.PyImport_ImportModule("headrace._capi"))) {
    py.PyErr_Clear();  // The package may be in a folder that this Python does not search.
    Object folder(py.PyUnicode_DecodeFSDefault(kPackageParent.c_str()));
    py.PyList_Append(py.PySys_GetObject("path"), folder);
    module = py.PyImport_ImportModule("headrace._capi");
  }
  return module;
}

}  // namespace headrace::capi
