package main

import (
	"go/ast"
	"go/constant"
	"go/token"
	"go/types"
	"log"
	"maps"
	"slices"
)

// A value is a *node, a long, an address for a pointer or a slice, or the []value that a call returns.
type value any

// A frame runs one function on nodes in place of numbers.
type frame struct {
	*graph
	function
	functions map[types.Object]function
	variables map[types.Object]value
	branched  bool // within an if
	results   []value
}

var sizes = types.SizesFor("gc", "amd64") // and arm64's are the same

// evaluate returns what the loop of a twin does.
func evaluate(twin function, functions map[types.Object]function) []*node {
	g := &graph{known: map[node]*node{}, pointers: map[pointer]*pointer{}, memory: map[address]*node{}}
	f := &frame{graph: g, function: twin, functions: functions, variables: map[types.Object]value{}}
	params := twin.params()
	for i, p := range params[:len(params)-1] {
		f.variables[p] = address{pointer: g.pointer(pointer{name: p.Name(), offset: 8 * i})}
	}
	loop, ok := twin.Body.List[0].(*ast.RangeStmt)
	if !ok || len(twin.Body.List) > 1 || types.ExprString(loop.X) != "min(n, nn.Lanes)" || params[len(params)-1].Name() != "n" {
		f.refuse(twin.Body)
	}
	f.assign(loop.Key, g.add(node{op: opLane}))
	if f.run(loop.Body); g.half != nil {
		f.refuse(loop)
	}
	return g.nodes
}

func (f *frame) refuse(n ast.Node) {
	log.Fatalf("%v: a kernel cannot do this", f.pkg.Fset.Position(n.Pos()))
}

func (f *frame) typeOf(e ast.Expr) types.Type { return f.pkg.TypesInfo.TypeOf(e).Underlying() }

func (f *frame) run(statement ast.Stmt) {
	switch s := statement.(type) {
	case nil:
	case *ast.BlockStmt:
		for _, inner := range s.List {
			f.run(inner)
		}
	case *ast.DeclStmt:
		if s.Decl.(*ast.GenDecl).Tok != token.CONST {
			f.refuse(s)
		}
	case *ast.ExprStmt:
		f.eval(s.X)
	case *ast.AssignStmt:
		values := f.evalAll(s.Rhs)
		if s.Tok != token.ASSIGN && s.Tok != token.DEFINE {
			values[0] = f.binary(s.Tok-token.ADD_ASSIGN+token.ADD, s.Lhs[0], f.eval(s.Lhs[0]), values[0])
		}
		for i, to := range s.Lhs {
			f.assign(to, values[i])
		}
	case *ast.RangeStmt:
		for i := range f.number(s.X, f.eval(s.X)) {
			if s.Key != nil {
				f.assign(s.Key, f.constant(i))
			}
			f.run(s.Body)
		}
	case *ast.IfStmt:
		f.branch(s)
	case *ast.ReturnStmt:
		if f.results = f.evalAll(s.Results); f.branched {
			f.refuse(s)
		}
	default:
		f.refuse(s)
	}
}

// branch takes both ways, and lets each lane choose its variables.
func (f *frame) branch(s *ast.IfStmt) {
	f.run(s.Init)
	mask := f.eval(s.Cond).(*node)
	take := func(way ast.Stmt) map[types.Object]value {
		inner := *f
		inner.variables, inner.branched = maps.Clone(f.variables), true
		inner.run(way)
		return inner.variables
	}
	yes, no := take(s.Body), take(s.Else)
	for _, v := range slices.SortedFunc(maps.Keys(f.variables), func(a, b types.Object) int { return int(a.Pos() - b.Pos()) }) {
		if yes[v] == no[v] {
			continue
		}
		if a, ok := yes[v].(long); ok {
			f.variables[v] = long{f.choose(mask, a.low, no[v].(long).low), f.choose(mask, a.high, no[v].(long).high)}
		} else {
			f.variables[v] = f.choose(mask, yes[v].(*node), no[v].(*node))
		}
	}
}

func (f *frame) assign(to ast.Expr, v value) {
	if name, ok := to.(*ast.Ident); ok {
		if name.Name != "_" {
			f.variables[f.pkg.TypesInfo.ObjectOf(name)] = v
		}
		return
	}
	if f.branched {
		f.refuse(to)
	}
	at := f.locate(to)
	if l, ok := v.(long); ok {
		f.store(at, 4, l.low)
		f.store(at.plus(4), 4, l.high)
	} else {
		f.store(at, int(sizes.Sizeof(f.typeOf(to))), v.(*node))
	}
}

func (f *frame) number(e ast.Node, v value) int32 {
	if l, ok := v.(long); ok {
		v = l.low
	}
	if v.(*node).op != opConstant {
		f.refuse(e)
	}
	return v.(*node).number
}

func (f *frame) evalAll(list []ast.Expr) (values []value) {
	for _, e := range list {
		v := f.eval(e)
		if several, ok := v.([]value); ok {
			return several
		}
		values = append(values, v)
	}
	return values
}

func (f *frame) eval(expr ast.Expr) value {
	if c := f.pkg.TypesInfo.Types[expr].Value; c != nil {
		v, _ := constant.Int64Val(constant.ToInt(c))
		if f.typeOf(expr) == types.Typ[types.Int64] {
			return long{f.constant(int32(v)), f.constant(int32(v >> 32))}
		}
		return f.constant(int32(v))
	}
	switch e := expr.(type) {
	case *ast.ParenExpr:
		return f.eval(e.X)
	case *ast.Ident:
		if v := f.variables[f.pkg.TypesInfo.Uses[e]]; v != nil {
			return v
		}
	case *ast.BinaryExpr:
		return f.binary(e.Op, e.X, f.eval(e.X), f.eval(e.Y))
	case *ast.UnaryExpr:
		if e.Op == token.AND {
			return f.locate(e.X)
		} else if e.Op == token.SUB {
			return f.binary(token.SUB, e, f.convert(f.constant(0), e), f.eval(e.X))
		}
	case *ast.CallExpr:
		return f.call(e)
	case *ast.SelectorExpr, *ast.IndexExpr:
		return f.read(f.locate(e), f.typeOf(e))
	}
	f.refuse(expr)
	return nil
}

func (f *frame) read(at address, t types.Type) value {
	switch _, number := t.(*types.Basic); {
	case t == types.Typ[types.Int64]:
		return long{f.load(at, 4), f.load(at.plus(4), 4)}
	case t == types.Typ[types.Int32], t == types.Typ[types.Uint32], t == types.Typ[types.Int16]:
		return f.load(at, int(sizes.Sizeof(t)))
	case number || at.size > 0:
		panic("a kernel cannot read this " + t.String())
	}
	return address{pointer: f.pointer(pointer{from: at.pointer, offset: at.offset})}
}

// within returns the address of an array or a struct, or that which a pointer or a slice holds.
func (f *frame) within(e ast.Expr) address {
	switch f.typeOf(e).(type) {
	case *types.Pointer, *types.Slice:
		return f.eval(e).(address)
	}
	return f.locate(e)
}

func (f *frame) locate(expr ast.Expr) address {
	switch e := expr.(type) {
	case *ast.SelectorExpr:
		at, t := f.within(e.X), f.typeOf(e.X)
		if p, ok := t.(*types.Pointer); ok {
			t = p.Elem().Underlying()
		}
		for _, i := range f.pkg.TypesInfo.Selections[e].Index() {
			fields := slices.Collect(t.(*types.Struct).Fields())
			at, t = at.plus(int(sizes.Offsetsof(fields)[i])), fields[i].Type().Underlying()
		}
		return at
	case *ast.IndexExpr:
		at, i, size := f.within(e.X), f.eval(e.Index).(*node), int(sizes.Sizeof(f.typeOf(e)))
		if i.op == opAdd && i.b.op == opConstant {
			at, i = at.plus(int(i.b.number)*size), i.a // so that neighbours share an index
		}
		switch {
		case i.op == opConstant:
			return at.plus(int(i.number) * size)
		case i.op == opShared:
			at.pointer = f.pointer(pointer{from: at.pointer, size: size, index: i})
			return at
		case at.size > 0:
		case i.op == opLane:
			return address{f.pointer(pointer{from: at.pointer, size: size, index: i}), at.offset, nil, size}
		case size%4 == 0:
			return address{at.pointer, at.offset, f.do(opMul, i, f.constant(int32(size))), size}
		}
	}
	f.refuse(expr)
	return address{}
}

// convert gives v the type of e. An int has 32 bits.
func (f *frame) convert(v value, e ast.Expr) value {
	l, isLong := v.(long)
	if !isLong {
		l = f.widen(v.(*node))
	}
	switch f.typeOf(e).(*types.Basic).Kind() {
	case types.Int64:
		return l
	case types.Int16:
		return f.short(l.low)
	case types.Int, types.Int32, types.Uint32, types.UntypedBool, types.Bool:
	default:
		f.refuse(e)
	}
	return l.low
}

var plainOps = map[token.Token]op{
	token.ADD: opAdd, token.SUB: opSub, token.MUL: opMul,
	token.AND: opAnd, token.OR: opOr, token.XOR: opXor, token.LAND: opAnd, token.LOR: opOr,
}

// binary works in the type of left.
func (f *frame) binary(t token.Token, left ast.Expr, x, y value) value {
	if a, ok := x.(long); ok {
		switch t {
		case token.ADD:
			return f.addLong(a, y.(long))
		case token.SUB:
			return f.subLong(a, y.(long))
		case token.MUL:
			return f.mulLong(a, y.(long))
		case token.SHR:
			return f.shiftLong(a, f.number(left, y))
		}
		f.refuse(left)
	}
	a, b, unsigned := x.(*node), y.(*node), f.typeOf(left) == types.Typ[types.Uint32]
	switch o, plain := plainOps[t]; {
	case plain:
		return f.convert(f.do(o, a, b), left)
	case t == token.SHL:
		return f.convert(f.shift(opShiftLeft, a, f.number(left, b)), left)
	case t == token.SHR && unsigned:
		return f.shift(opShiftRight, a, f.number(left, b))
	case unsigned:
	case t == token.SHR:
		return f.shift(opShiftSigned, a, f.number(left, b))
	case t == token.EQL:
		return f.do(opEqual, a, b)
	case t == token.NEQ:
		return f.not(f.do(opEqual, a, b))
	case t == token.GTR:
		return f.do(opGreater, a, b)
	case t == token.LSS:
		return f.do(opGreater, b, a)
	}
	f.refuse(left)
	return nil
}

func (f *frame) call(e *ast.CallExpr) value {
	info, args := f.pkg.TypesInfo, f.evalAll(e.Args)
	if info.Types[e.Fun].IsType() {
		if f.typeOf(e) == types.Typ[types.Int64] && f.typeOf(e.Args[0]) == types.Typ[types.Uint32] {
			f.refuse(e)
		}
		return f.convert(args[0], e)
	}
	name, _ := e.Fun.(*ast.Ident)
	selector, _ := e.Fun.(*ast.SelectorExpr)
	if selector != nil {
		name = selector.Sel
	}
	if o, ok := map[string]op{"min": opMin, "max": opMax}[name.Name]; ok && len(args) == 2 && f.typeOf(e) == types.Typ[types.Int32] {
		return f.do(o, args[0].(*node), args[1].(*node))
	}
	callee, ok := f.functions[info.Uses[name]]
	if !ok {
		f.refuse(e)
	}
	inner := &frame{graph: f.graph, function: callee, functions: f.functions, variables: map[types.Object]value{}}
	if receiver := info.Uses[name].(*types.Func).Signature().Recv(); receiver != nil {
		if _, byPointer := receiver.Type().(*types.Pointer); byPointer {
			inner.variables[receiver] = f.within(selector.X)
		} else {
			inner.variables[receiver] = f.eval(selector.X)
		}
	}
	for i, p := range callee.params() {
		inner.variables[p] = args[i]
	}
	if f.branched && callee.Type.Results == nil {
		f.refuse(e)
	}
	if inner.run(callee.Body); len(inner.results) == 1 {
		return inner.results[0]
	}
	return inner.results
}
