/* libEGL.so and libGLESv3.so with no display. The GPU delegate needs them to load, and then works through OpenCL.
 * Where OpenCL fails it tries OpenGL, which ends at eglGetDisplay. */
#define NOTHING(name) \
    long name(void) { return 0; }

int eglGetError(void) { return 0x3000; /* EGL_SUCCESS */ }

NOTHING(eglBindAPI) NOTHING(eglChooseConfig) NOTHING(eglCreateContext) NOTHING(eglCreatePbufferSurface)
NOTHING(eglDestroyContext) NOTHING(eglDestroySurface) NOTHING(eglGetCurrentContext) NOTHING(eglGetCurrentDisplay)
NOTHING(eglGetDisplay) NOTHING(eglGetProcAddress) NOTHING(eglInitialize) NOTHING(eglMakeCurrent)
NOTHING(eglQueryString) NOTHING(glAttachShader) NOTHING(glBindBuffer) NOTHING(glBindBufferRange)
NOTHING(glBindFramebuffer) NOTHING(glBindImageTexture) NOTHING(glBindTexture) NOTHING(glBufferData)
NOTHING(glBufferSubData) NOTHING(glClear) NOTHING(glClientWaitSync) NOTHING(glCompileShader)
NOTHING(glCopyBufferSubData) NOTHING(glCreateProgram) NOTHING(glCreateShader) NOTHING(glDeleteBuffers)
NOTHING(glDeleteFramebuffers) NOTHING(glDeleteProgram) NOTHING(glDeleteShader) NOTHING(glDeleteSync)
NOTHING(glDeleteTextures) NOTHING(glDispatchCompute) NOTHING(glDrawBuffers) NOTHING(glFenceSync) NOTHING(glFinish)
NOTHING(glFlush) NOTHING(glFramebufferTexture2D) NOTHING(glGenBuffers) NOTHING(glGenFramebuffers)
NOTHING(glGenTextures) NOTHING(glGetBufferParameteri64v) NOTHING(glGetError) NOTHING(glGetIntegeri_v)
NOTHING(glGetIntegerv) NOTHING(glGetProgramInfoLog) NOTHING(glGetProgramiv) NOTHING(glGetShaderInfoLog)
NOTHING(glGetShaderiv) NOTHING(glGetString) NOTHING(glGetStringi) NOTHING(glGetSynciv) NOTHING(glGetUniformLocation)
NOTHING(glLinkProgram) NOTHING(glMapBufferRange) NOTHING(glMemoryBarrier) NOTHING(glProgramUniform1f)
NOTHING(glProgramUniform1i) NOTHING(glProgramUniform1ui) NOTHING(glProgramUniform2f) NOTHING(glProgramUniform2i)
NOTHING(glProgramUniform2iv) NOTHING(glProgramUniform4f) NOTHING(glProgramUniform4fv) NOTHING(glProgramUniform4i)
NOTHING(glProgramUniform4ui) NOTHING(glShaderSource) NOTHING(glTexParameteri) NOTHING(glTexStorage2D)
NOTHING(glTexStorage3D) NOTHING(glTexSubImage2D) NOTHING(glTexSubImage3D) NOTHING(glUnmapBuffer) NOTHING(glUseProgram)
NOTHING(glViewport)
