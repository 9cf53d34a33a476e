"""Builds and runs C# and Java programs with the tools in the prefix that TOOLCHAINS names."""

import os
from dataclasses import dataclass
from pathlib import Path
from xml.sax.saxutils import quoteattr

from tests.library.support import run

PREFIX = Path(os.environ["TOOLCHAINS"])
DOTNET = PREFIX / "lib/dotnet/dotnet"
ENVIRONMENT = {
    "DOTNET_ROOT": str(DOTNET.parent),
    "DOTNET_CLI_TELEMETRY_OPTOUT": "1",
    "DOTNET_NOLOGO": "1",
    "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1",  # Then .NET needs no ICU.
    "LC_ALL": "C.UTF-8",
}
JAVA = [PREFIX / "bin/java", "--enable-native-access=ALL-UNNAMED"]
QUICK_START = ["-J-XX:TieredStopAtLevel=1", "-J-XX:+UseSerialGC"]
"""For javac and javadoc, which end before optimising their own code would pay."""


@dataclass(frozen=True)
class Program:
    command: list
    folder: Path
    """Where the compiled files are."""

    def run(self, *arguments, **environment):
        """The lines that it prints."""
        environment = os.environ | ENVIRONMENT | {k: str(v) for k, v in environment.items()}
        return run(*self.command, *arguments, env=environment, encoding="utf-8").splitlines()


def build_project(project, folder):
    """The C# program of this project file. It is given no source of packages, and needs none."""
    (folder / "packages").mkdir(parents=True)
    options = ["--artifacts-path", folder, "--source", folder / "packages", "-c", "Release"]
    run(DOTNET, "build", project, *options, "--disable-build-servers", env=os.environ | ENVIRONMENT)
    built = folder / "bin" / project.stem / "release"
    return Program([DOTNET, built / f"{project.stem}.dll"], built)


def build_csharp(sources, libraries, folder):
    """A program of these files, which uses the generated folders `libraries`."""
    items = [f"<Compile Include={quoteattr(str(source))}/>" for source in sources]
    for library in libraries:
        (project,) = library.glob("csharp/*.csproj")
        items.append(f"<ProjectReference Include={quoteattr(str(project))}/>")
    (folder / "Tests.csproj").write_text(f"""<Project Sdk="Microsoft.NET.Sdk">
  <PropertyGroup>
    <TargetFramework>net8.0</TargetFramework>
    <OutputType>Exe</OutputType>
    <EnableDefaultItems>false</EnableDefaultItems>
    <Nullable>enable</Nullable>
    <AllowUnsafeBlocks>true</AllowUnsafeBlocks>
    <TreatWarningsAsErrors>true</TreatWarningsAsErrors>
  </PropertyGroup>
  <ItemGroup>{"".join(items)}</ItemGroup>
</Project>""")
    return build_project(folder / "Tests.csproj", folder / "artifacts")


def java_sources(library):
    return sorted(library.glob("java/src/main/java/*/*.java"))


def build_java(sources, libraries, folder):
    """The same in Java. The program's first argument is the class to run."""
    options = ["--release", "22", "-Xlint:all", "-Werror", "-d", folder]
    javac = [PREFIX / "bin/javac", *QUICK_START, *options]
    theirs = [source for library in libraries for source in java_sources(library)]
    run(*javac, "-Xdoclint:all/protected", *theirs)
    run(*javac, "-cp", folder, *sources)
    return Program([*JAVA, "-cp", folder], folder)
