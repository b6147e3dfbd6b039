"""Which environment variables a candidate gets with no setting, and which are secrets."""

import re

NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
KEY = re.compile(
    r"(^|_)(API_?KEY|ACCESS_KEY|SECRET|TOKEN|PASSWORD|PASSWD|CREDENTIALS?)(_|$)|_(KEY|PAT)$|^ANTHROPIC_CUSTOM_HEADERS$",
    re.IGNORECASE,
)
"""Names of keys. Only `sandbox.pass_env` gives one to a candidate."""
PASSWORD = re.compile(r"PASSWORD|PASSPHRASE|_(PWD|PASS|KEYS)$", re.IGNORECASE)
WAY_BACK = re.compile(
    r"(GIT_(?!AUTHOR_|COMMITTER_|EXEC_PATH|CONFIG_GLOBAL|CONFIG_NOSYSTEM).*|ACTIONS_.*|GH_.*TOKEN|KEEPGAIN_PUSH.*"
    r"|GITHUB_(TOKEN|ENV|OUTPUT|PATH|STATE|STEP_SUMMARY|WORKSPACE)|SSH_AUTH_SOCK|OLDPWD)"
)
"""Push credentials, and variables that lead to the owner's repository or to later steps of a job."""
HOLDS_LOGIN = re.compile(r"://[^/\s]*@|password|passphrase|token\s*[=:>]|secret|_auth|authorization", re.IGNORECASE)
"""A value or a settings file with a login in it."""


def _any_of(*groups: str) -> re.Pattern[str]:
    return re.compile("|".join(" ".join(groups).replace("*", ".*").split()))


SESSION = _any_of(
    "HOME USER LOGNAME SHELL HOSTNAME PWD TMPDIR TERM COLORTERM COLUMNS LINES NO_COLOR FORCE_COLOR CI TZ LANG LANGUAGE",
    "LC_* XDG_*_HOME XDG_*_DIRS __CF_USER_TEXT_ENCODING KEEPGAIN_* GIT_AUTHOR_* GIT_COMMITTER_* GIT_CONFIG_NOSYSTEM",
    "GIT_CONFIG_GLOBAL CARGO_HOME GOPATH GRADLE_USER_HOME HF_HOME",
)
"""These pass, but the folders that they name are not opened whole."""
TOOLS = _any_of(
    # Loaders, compilers, build tools and certificates
    "PATH LD_* DYLD_* CC CXX CPP FC AR AS LD NM RANLIB STRIP [A-Z]*FLAGS CPATH *_INCLUDE_PATH LIBRARY_PATH PKG_CONFIG*",
    "CMAKE_* CCACHE_* SCCACHE_DIR VCPKG_ROOT CONAN_HOME SDKROOT DEVELOPER_DIR MACOSX_DEPLOYMENT_TARGET GIT_EXEC_PATH",
    "SOURCE_DATE_EPOCH LOCPATH LOCALE_ARCHIVE TZDIR TERMINFO* NIX_* HOMEBREW_PREFIX [A-Z]+SAN_OPTIONS MALLOC_*",
    "MIMALLOC_* GLIBC_TUNABLES SSL_CERT_* *_CA_BUNDLE",
    # Languages and their version managers
    "PYTHON* PYENV_* VIRTUAL_ENV CONDA_* MAMBA_* PIXI_* UV_* PIP_* POETRY_* PYTEST_ADDOPTS PYTEST_DISABLE_* NUMBA_*",
    "NPY_* MPLBACKEND NODE_* NVM_* FNM_* VOLTA_HOME PNPM_HOME COREPACK_* BUN_* DENO_* (?i:npm_config_*) PLAYWRIGHT_*",
    "CARGO_* RUST* GO(ROOT|BIN|OS|ARCH|AMD64|ARM64|ARM|CACHE|MODCACHE|MAXPROCS|GC|MEMLIMIT|DEBUG|EXPERIMENT)",
    "GO(TOOLCHAIN|PROXY|PRIVATE|SUMDB|NOSUMDB|WORK|111MODULE) CGO_* JAVA_* _JAVA_OPTIONS JDK_* CLASSPATH MAVEN_*",
    "M2_HOME GRADLE_* SBT_OPTS SDKMAN_* ANDROID_(HOME|SDK_ROOT|NDK_HOME) DOTNET_* RUBY* RBENV_* GEM_(HOME|PATH)",
    "BUNDLE_(PATH|WITHOUT) PERL5* JULIA_* R_(HOME|LIBS*) OCAML* OPAM* CAML_* LUA_C?PATH ZIG_* ASDF_* MISE_*",
    # Threads, GPUs and numerical libraries
    "*_NUM_THREADS *_MAX(IMUM)?_THREADS G?OMP_* KMP_* MKL* OPENBLAS_* TBB* OMPI_* TOKENIZERS_PARALLELISM CUDA*",
    "CUDNN_* NVIDIA_* NCCL_* HIP_* HSA_* ROC[MR]_* ONEAPI_* OCL_* VK_* (PY)?TORCH* TRITON_* XLA_* JAX_* KERAS_BACKEND",
    "TF_(CPP|ENABLE|FORCE|GPU|NUM|XLA|USE|DETERMINISTIC)_* HF_HUB_* HF_DATASETS_OFFLINE TRANSFORMERS_*",
    "CUBLAS_* QT_QPA_PLATFORM SDL_VIDEODRIVER",
)
SERVERS = _any_of(
    "(?i:(https?|all|no)_proxy) (OPENAI|AZURE_OPENAI|ANTHROPIC|GEMINI|OLLAMA)_* HF_ENDPOINT AWS_(DEFAULT_)?REGION",
    "AWS_ENDPOINT_URL* GOOGLE_CLOUD_(PROJECT|LOCATION) GOOGLE_GENAI_*",
)
"""These pass where the network does. Without them, a client library would quietly call its default server."""
GATEWAY_URLS = {"OPENAI_BASE_URL": "/v1", "OPENAI_API_BASE": "/v1", "ANTHROPIC_BASE_URL": "", "ANTHROPIC_API_URL": ""}
GATEWAY_KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY")
"""A program behind the gateway gets these from keepgain. Each address has its path."""
_LOGIN_PART = re.compile(r"AUTH(?!OR)|TOKEN(?!IZERS)|SECRET|HEADER", re.IGNORECASE)


def is_ordinary(name: str, value: str, *, network: bool) -> bool:
    """Whether the variable is a setting of the session or of a toolchain, with no login in it."""
    if not (SESSION.fullmatch(name) or TOOLS.fullmatch(name) or (network and SERVERS.fullmatch(name))):
        return False
    if KEY.search(name) or PASSWORD.search(name) or _LOGIN_PART.search(name):
        return False
    if value.startswith("/") and "://" not in value:
        return True
    return not HOLDS_LOGIN.search(value) and (network or "://" not in value)
